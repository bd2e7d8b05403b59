#include "trainer/data/subword_sampler.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace fermata::trainer {

SubwordSampler::SubwordSampler(const Vocabulary& vocabulary, std::vector<float> scores,
                               double alpha)
    : scores_(std::move(scores)), alpha_(alpha) {
  for (Token token = 0; token < vocabulary.size(); ++token)
    spellings_.push_back(vocabulary.spelling(token));
  buildTrie();
}

void SubwordSampler::buildTrie() {
  std::vector<Token> sorted;
  for (Token token = 0; token < std::ssize(scores_); ++token) {
    if (scores_[token] < 0) sorted.push_back(token);
  }
  std::ranges::sort(sorted, {}, [&](Token token) { return spellings_[token]; });

  // Each node stands for the pieces that share its first `depth` bytes.
  struct Prefix {
    std::span<const Token> pieces;
    std::size_t depth;
  };
  std::vector<Prefix> prefixes{{sorted, 0}};
  labels_ = " ";
  for (std::size_t i = 0; i < prefixes.size(); ++i) {
    std::span<const Token> pieces = prefixes[i].pieces;
    const std::size_t depth = prefixes[i].depth;
    Node& node = nodes_.emplace_back(Node{static_cast<std::uint32_t>(prefixes.size())});
    for (; !pieces.empty() && spellings_[pieces[0]].size() == depth; pieces = pieces.subspan(1))
      node.piece = pieces[0];
    for (; !pieces.empty(); ++node.children) {
      const char label = spellings_[pieces[0]][depth];
      const auto end = std::ranges::find_if(
          pieces, [&](Token piece) { return spellings_[piece][depth] != label; });
      prefixes.push_back({{pieces.begin(), end}, depth + 1});
      labels_ += label;
      pieces = {end, pieces.end()};
    }
  }
}

/// Lists the pieces at each byte of the text. An edge's weight is its chance among those that start
/// at the same byte, which sums over all ways to go on after it.
void SubwordSampler::fill(Lattice& lattice) const {
  const std::string& text = lattice.text;
  std::vector<Lattice::Edge>& edges = lattice.edges;
  edges.clear();
  lattice.firstEdges.resize(text.size());
  lattice.rest.assign(text.size() + 1, -INFINITY);
  lattice.rest.back() = 0;
  for (std::size_t begin = text.size(); begin-- > 0;) {
    const std::size_t first = lattice.firstEdges[begin] = edges.size();
    double largest = -INFINITY;
    const Node* node = nodes_.data();
    for (auto end = static_cast<std::uint32_t>(begin); end < text.size();) {
      const std::size_t child =
          std::string_view(labels_).substr(node->firstChild, node->children).find(text[end++]);
      if (child == std::string_view::npos) break;
      node = &nodes_[node->firstChild + child];
      if (node->piece < 0 || std::isinf(lattice.rest[end])) continue;
      edges.push_back({end, node->piece, alpha_ * scores_[node->piece] + lattice.rest[end]});
      largest = std::max(largest, edges.back().weight);
    }
    const std::span own = std::span(edges).subspan(first);
    double total = 0;
    for (Lattice::Edge& edge : own)
      total += edge.weight = edge.weight < largest ? std::exp(edge.weight - largest) : 1;
    for (Lattice::Edge& edge : own) edge.weight /= total;
    lattice.rest[begin] = own.size() > 1 ? largest + std::log(total) : largest;
  }
}

void SubwordSampler::sample(std::span<const Token> tokens, const kernels::RandomStream& random,
                            Lattice& lattice, std::vector<Token>& sampled) const {
  std::uint64_t draws = 0;
  kernels::RandomBlock bits{};
  for (auto token = tokens.begin(); token != tokens.end();) {
    // No piece reaches across a special one, such as <unk>.
    lattice.text.clear();
    for (; token != tokens.end() && scores_[*token] < 0; ++token)
      lattice.text += spellings_[*token];
    fill(lattice);
    for (std::size_t at = 0; at < lattice.text.size(); ++draws) {
      if (draws % 4 == 0) bits = kernels::randomBlock(random, draws / 4);
      double left = bits.v[draws % 4] * 0x1p-32;
      const std::size_t last = (at > 0 ? lattice.firstEdges[at - 1] : lattice.edges.size()) - 1;
      std::size_t edge = lattice.firstEdges[at];
      for (; edge < last && left >= lattice.edges[edge].weight; ++edge)
        left -= lattice.edges[edge].weight;
      sampled.push_back(lattice.edges[edge].piece);
      at = lattice.edges[edge].end;
    }
    if (token != tokens.end()) sampled.push_back(*token++);
  }
}

}  // namespace fermata::trainer
