#include <array>

#include "trainer/cli/option_table.hpp"

namespace fermata::trainer {
namespace {

using enum OptionKind;

constexpr auto kGeneral = std::to_array<OptionSpec>({
    {"help", Flag, "", nullptr, "Print this help and exit", 'h'},
    {"version", Flag, "", nullptr, "Print the version and exit"},
    {"config", Texts, "FILE...", nullptr,
     "YAML files of options. Later ones win, and flags win over all", 'c'},
    {"relative-paths", Flag, "", "false", "Paths in a config file start from that file's folder"},
    {"dump-config", Value, "[WHAT]", nullptr,
     "Print the options as YAML and exit: full (when bare), minimal or expand", 0, "full"},
    {"log", File, "FILE", "", "Append the log to this file too"},
    {"log-level", Value, "LEVEL", "info", "trace, debug, info, warn, err, critical or off"},
    {"quiet", Flag, "", "false", "Log nothing but errors to standard error"},
});

constexpr auto kDevice = std::to_array<OptionSpec>({
    {"cpu-threads", Value, "N", "0",
     "Use the CPU, with N threads. 0 takes a GPU, or else every core"},
    {"devices", Values, "N...", nullptr,
     "The GPUs to use, or all. By default 0 if there is one. --cpu-threads wins", 'd'},
    {"fp16", Flag, "", "false", "On a GPU, compute in bfloat16. The state stays float32"},
    {"precision", Values, "TYPE [TYPE]", nullptr,
     "float16 or bfloat16 first is --fp16. float32 changes nothing"},
});

constexpr auto kModel = std::to_array<OptionSpec>({
    {"type", Value, "TYPE", "transformer", "The only type there is"},
    {"dim-emb", Value, "N", "512", "Width of embeddings and layers"},
    {"enc-depth", Value, "N", "1", "Encoder layers"},
    {"dec-depth", Value, "N", "1", "Decoder layers"},
    {"transformer-heads", Value, "N", "8", "Attention heads"},
    {"transformer-dim-ffn", Value, "N", "2048", "Width of the feed-forward layers"},
    {"transformer-ffn-activation", Value, "NAME", "swish", "swish or relu"},
    {"transformer-preprocess", Text, "STEPS", "",
     "Before each sublayer: d for dropout, n for norm"},
    {"transformer-postprocess", Text, "STEPS", "dan",
     "After each sublayer: d, n, and a to add the residual"},
    {"transformer-postprocess-emb", Text, "STEPS", "d", "After the embeddings: d, n"},
    {"transformer-postprocess-top", Text, "STEPS", "", "After the last layer: d, a, n"},
    {"tied-embeddings", Flag, "", "false", "Tie the output layer to the target embeddings"},
    {"tied-embeddings-src", Flag, "", "false", "Tie source and target embeddings"},
    {"tied-embeddings-all", Flag, "", "false", "Tie all three"},
});

constexpr auto kSearch = std::to_array<OptionSpec>({
    {"beam-size", Value, "N", "12", "Hypotheses for each sentence", 'b'},
    {"normalize", Value, "[X]", "0", "Divide scores by the length to this power (bare: 1)", 'n',
     "1"},
    {"word-penalty", Value, "X", "0", "Take this from a score for each token"},
    {"max-length-factor", Value, "X", "3",
     "End a translation at this many times the source's length"},
    {"allow-unk", Flag, "", "false", "Let translations hold <unk>"},
});

constexpr auto kSentencePiece = std::to_array<OptionSpec>({
    {"sentencepiece-options", Text, "OPTIONS", "",
     "For SentencePiece's trainer, as spm_train takes them"},
    {"sentencepiece-max-lines", Value, "N", "2000000", "Lines to sample for it. 0 takes all"},
});

}  // namespace

OptionGroup generalOptions() { return {"General", kGeneral}; }
OptionGroup deviceOptions() { return {"Device", kDevice}; }
OptionGroup modelOptions() { return {"Model", kModel}; }
OptionGroup searchOptions() { return {"Translating", kSearch}; }
OptionGroup sentencePieceOptions() { return {"Building a .spm vocabulary", kSentencePiece}; }

}  // namespace fermata::trainer
