#include <array>

#include "trainer/cli/option_table.hpp"

namespace fermata::trainer {
namespace {

using enum OptionKind;

constexpr auto kDecodeFiles = std::to_array<OptionSpec>({
    {"models", Files, "FILE.npz", nullptr, "The model, from Fermata or Marian", 'm'},
    {"model", File, "FILE.npz", nullptr, "The same"},
    {"input", Files, "FILE", "stdin", "Text, one sentence a line: plain, gzip or zstd", 'i'},
    {"n-best", Flag, "", "false", "Print the whole beam, as LINE ||| TEXT ||| F0= LOGP ||| SCORE"},
});

constexpr auto kScoreFiles = std::to_array<OptionSpec>({
    {"model", File, "FILE.npz", nullptr, "The model, from Fermata or Marian", 'm'},
    {"models", Files, "FILE.npz", nullptr, "The same"},
    {"train-sets", Files, "SRC TRG", nullptr, "The pairs to score", 't'},
    {"tsv", Flag, "", "false", "They are in one file, or on standard input, with a tab between"},
    {"word-scores", Flag, "", "false", "Print each token's score too"},
    {"normalize", Value, "[X]", "0", "Divide by the length to this power (bare: 1)", 'n', "1"},
});

constexpr auto kToolText = std::to_array<OptionSpec>({
    {"vocabs", Files, "SRC TRG", nullptr, "The vocabularies that it was trained with", 'v'},
    {"output", File, "FILE", "stdout", "Where to print", 'o'},
    {"max-length", Value, "N", "1000", "Refuse a sentence of more tokens, counting </s>"},
    {"max-length-crop", Flag, "", "false", "Cut such sentences short instead"},
    {"mini-batch", Value, "N", "32", "Sentences that are computed together"},
    {"maxi-batch", Value, "N", "100", "Batches whose sentences are sorted by length together"},
});

constexpr auto kToolIdle = std::to_array<OptionSpec>({
    {"workspace", Value, "MB", nullptr, "Memory is taken as batches need it", 'w'},
    {"dim-vocabs", Values, "N N", nullptr, "The sizes are those of the model"},
});

constexpr auto kVocabFiles = std::to_array<OptionSpec>({
    {"input", Files, "FILE...", "stdin", "Text, one sentence a line: plain, gzip or zstd", 'i'},
    {"output", File, "FILE", "stdout", "A .spm, .yml, .json or plain vocabulary. stdout gets YAML",
     'o'},
    {"max-size", Value, "N", "0", "Tokens to keep. 0 keeps every word, or makes 32,000 pieces",
     'm'},
});

constexpr auto kStatusOptions = std::to_array<OptionSpec>({
    {"help", Flag, "", nullptr, "Print this help and exit", 'h'},
    {"model", File, "FILE.npz", nullptr, "The same as MODEL", 'm'},
    {"json", Flag, "", "false", "Print one JSON object"},
});

constexpr auto kDrillOptions = std::to_array<OptionSpec>({
    {"help", Flag, "", nullptr, "Print this help and exit", 'h'},
    {"compare", Texts, "PATH...", nullptr,
     "Files or folders within {dir} that must come out the same"},
    {"signals", Value, "N", "20", "How many to send", 'n'},
    {"kill-share", Value, "P", "0.25", "The share of them that are SIGKILL"},
    {"seed", Value, "N", "1", "Seed of their kinds and moments"},
    {"whole-tree", Flag, "", "false",
     "Signal the command's descendants too, as Slurm does in a step"},
    {"grace", Value, "TIME", "10", "The seconds from SIGTERM to SIGKILL that a stop must meet"},
    {"stop-status", Value, "N", "143",
     "The status of a stop. With 'signal', it may also die of the SIGTERM"},
    {"dir", File, "DIR", ".",
     "Where the drill makes its folder: best on the disk that the job will use"},
    {"keep", Flag, "", "false", "Keep that folder, with runs and logs, even if the drill passes"},
    {"json", Flag, "", "false", "Print one JSON object"},
});

constexpr auto kWorkerOptions = std::to_array<OptionSpec>({
    {"copies", Value, "N", "1", "How many workers run the command", 'n'},
    {"cpus", Value, "N", nullptr, "CPUs for each. By default an equal share, and at least one"},
    {"gpus", Value, "N", nullptr,
     "GPUs for each. By default an equal share, and at least one if there are any"},
    {"output", File, "FILE", nullptr,
     "Append both outputs of each to this file, as in logs/{worker}.log", 'o'},
    {"wrap", Text, "COMMAND", "",
     "Run each inside this tool, as in 'valgrind -q' or 'perf record -o {worker}.data'"},
});

constexpr auto kLauncherOptions = std::to_array<OptionSpec>({
    {"help", Flag, "", nullptr, "Print this help and exit", 'h'},
    {"cpu-list", Values, "LIST", nullptr,
     "The CPUs to lease out, as in 0-3,8. By default what affinity and cgroup allow"},
    {"gpu-list", Values, "LIST", nullptr,
     "The GPUs, as in 0,1. By default those of CUDA_VISIBLE_DEVICES, or all"},
    {"grace", Value, "TIME", "25", "After a stop, kill what still runs this much later"},
    {"stop-signal", Value, "NAME", nullptr,
     "Stop workers by TERM, INT, HUP, USR1 or USR2, whichever signal came. mpirun needs USR2"},
    {"fail-fast", Flag, "", "false", "Stop all workers once one has failed"},
    {"stop-exit-code", Value, "N", nullptr,
     "The status of a stop: the workers' too, beside 128 + the signal"},
    {"quiet", Flag, "", "false", "Log nothing but errors"},
});

constexpr const char* kToolClosing = R"(
The options of the model come from its file. They need to be given only if it has none.
)";

}  // namespace

const Command& decodeCommand() {
  static const Command kCommand{
      "decode",
      R"(Usage: fermata decode -m MODEL.npz -v SRC_VOCAB TRG_VOCAB [-i FILE] [OPTION...]
       fermata decode -c MODEL.npz.decoder.yml

Translates each line of its input, by beam search.
)",
      kToolClosing,
      {{"Model and input", kDecodeFiles},
       {"Text", kToolText},
       searchOptions(),
       deviceOptions(),
       generalOptions(),
       modelOptions(),
       {"Without effect", kToolIdle, true}}};
  return kCommand;
}

const Command& scoreCommand() {
  static const Command kCommand{
      "score",
      R"(Usage: fermata score -m MODEL.npz -v SRC_VOCAB TRG_VOCAB -t SRC TRG [OPTION...]

Prints, for each pair, the natural log of the probability of its target, with </s>.
)",
      kToolClosing,
      {{"Model and input", kScoreFiles},
       {"Text", kToolText},
       deviceOptions(),
       generalOptions(),
       modelOptions(),
       {"Without effect", kToolIdle, true}}};
  return kCommand;
}

const Command& vocabCommand() {
  static const Command kCommand{"vocab",
                                R"(Usage: fermata vocab [-i FILE...] [-o VOCAB] [--max-size N]

Builds one vocabulary from all of its input: the commonest words, or a SentencePiece model.
)",
                                "",
                                {{"Files", kVocabFiles}, sentencePieceOptions(), generalOptions()}};
  return kCommand;
}

const Command& statusCommand() {
  static const Command kCommand{
      "status",
      R"(Usage: fermata status MODEL [--json]

Says whether a run is running, stopped or finished, where and why, and verifies its checkpoints.
)",
      "\nIt exits with 0, with 1 if a checkpoint is damaged, or with 2 if there is no such run.\n",
      {{"Options", kStatusOptions}}};
  return kCommand;
}

const Command& drillCommand() {
  static const Command kCommand{"drill",
                                R"(Usage: fermata drill [OPTION...] -- COMMAND...

Finds out whether a training command, Fermata's or any other, is safe to preempt. The command names
its output folder as {dir}. It runs once undisturbed, and then in other folders under SIGTERMs and
SIGKILLs, with a restart after each.
)",
                                R"(
Without --compare, it compares the files that the command names within {dir}, or else all files
there, but none that ends in .log.

It exits with 0, with 1 if a promise is broken or no signal landed in mid-run, or with 2 if the
command fails even undisturbed.
)",
                                {{"Options", kDrillOptions}}};
  return kCommand;
}

const Command& runWorkersCommand() {
  static const Command kCommand{
      "run",
      R"(Usage: fermata run [OPTION...] -- COMMAND... [::: [OPTION... --] COMMAND...]...

Runs commands on this machine, each on CPUs and GPUs of its own, and is fit to be a container's first
process. A worker whose lease isn't free waits its turn. {worker} stands for its number, from 0.
)",
      R"(
SIGTERM, SIGINT, SIGHUP and SIGQUIT stop the workers: the signal goes to their whole process trees,
and no more are started. SIGUSR1 and SIGUSR2 are only passed on.

It exits with the status of the first worker to fail; or else with that of a stop, if any worker was
stopped or never started; or else with 0. Bad options give 2.
)",
      {{"For each command. The first one's are the others' defaults", kWorkerOptions},
       {"For all", kLauncherOptions}}};
  return kCommand;
}

}  // namespace fermata::trainer
