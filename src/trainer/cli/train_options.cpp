#include <array>

#include "trainer/cli/option_table.hpp"

namespace fermata::trainer {
namespace {

using enum OptionKind;

constexpr auto kRun = std::to_array<OptionSpec>({
    {"model", File, "FILE.npz", "model.npz",
     "The model to train. If it has a checkpoint, the run resumes", 'm'},
    {"task", Value, "NAME", nullptr,
     "Defaults for transformer-base or transformer-big, each also with -prenorm"},
    {"pretrained-model", File, "FILE.npz", "", "Start a new run from this model's weights"},
    {"no-reload", Flag, "", nullptr, "Start afresh, in place of what is saved. Give it only once"},
    {"seed", Value, "N", "0", "Seed of all that is random. 0 draws one, which a resume keeps"},
});

constexpr auto kSignals = std::to_array<OptionSpec>({
    {"sigterm", Value, "ACTION", nullptr,
     "save-and-exit (the default), exit-immediately, save-and-continue or report"},
    {"sigint", Value, "ACTION", nullptr, "As --sigterm. A second Ctrl-C exits without saving"},
    {"sighup", Value, "ACTION", nullptr,
     "As --sigterm. Under nohup it is ignored unless this is given"},
    {"sigusr1", Value, "ACTION", nullptr, "As --sigterm, but save-and-continue by default"},
    {"sigusr2", Value, "ACTION", nullptr, "As --sigterm"},
    {"stop-exit-code", Value, "N", nullptr,
     "The exit status after a stop, in place of 128 + the signal"},
    {"time-limit", Value, "TIME", nullptr,
     "Stop in time to have saved by then, or by Slurm's end time. 0 for neither"},
    {"stop-file", File, "FILE", nullptr, "Save and stop once this file exists"},
    {"stop-file-exit-code", Value, "N", nullptr,
     "The exit status of a stop while that file exists, so that no scheduler restarts it"},
    {"grace", Value, "TIME", nullptr,
     "End within this time of a stop, with status 74 if the save can't make it"},
});

constexpr auto kRanks = std::to_array<OptionSpec>({
    {"no-nccl", Flag, "", nullptr, "Pass gradients between GPUs through the host"},
    {"no-mpi", Flag, "", nullptr,
     "Be a run of its own, even as one of the ranks that mpirun or srun starts"},
    {"rank-timeout", Value, "TIME", nullptr,
     "Take a rank for dead once it has been silent this long, by default 60 s"},
});

constexpr auto kData = std::to_array<OptionSpec>({
    {"train-sets", Files, "SRC TRG", nullptr,
     "Parallel text, one sentence a line: plain, gzip or zstd, in files or pipes", 't'},
    {"tsv", Flag, "", "false",
     "Each set is one file, with a tab in each line. -t defaults to stdin"},
    {"vocabs", Files, "SRC TRG", nullptr,
     ".spm, .yml, .yaml, .json, or one token a line. A missing one is built", 'v'},
    {"dim-vocabs", Values, "N N", "0 0",
     "Cut or pad word vocabularies; an .spm must match. 0 keeps a size"},
    {"max-length", Value, "N", "50",
     "Skip pairs with more tokens than this on a side, counting </s>"},
    {"max-length-crop", Flag, "", "false", "Cut such sentences short instead"},
    {"mini-batch", Value, "N", "64", "Sentences in an update"},
    {"mini-batch-words", Value, "N", "0",
     "Instead, end a batch once it has more than N source tokens"},
    {"mini-batch-fit", Flag, "", "false",
     "Instead of either, make it as large as fits --workspace times delay times devices"},
    {"workspace", Value, "MB", "2048",
     "Memory for --mini-batch-fit. Below 0, what to leave of the device's", 'w'},
    {"maxi-batch", Value, "N", "100", "Sort N times --mini-batch sentences by length together"},
    {"maxi-batch-sort", Value, "SIDE", "trg", "Sort them by trg, src or none"},
    {"shuffle", Value, "WHAT", "data", "data, batches (within each maxi-batch) or none"},
    {"no-shuffle", Flag, "", nullptr, "The same as --shuffle none"},
    {"no-restore-corpus", Flag, "", nullptr,
     "If the data or its order has changed, resume at the start of the epoch"},
    {"data-threads", Value, "N", "0",
     "Threads to prepare data on. 0 takes as many as training does"},
});

constexpr auto kTraining = std::to_array<OptionSpec>({
    {"transformer-dropout", Value, "P", "0", "Dropout at each d step"},
    {"transformer-dropout-attention", Value, "P", "0", "Dropout of attention weights"},
    {"transformer-dropout-ffn", Value, "P", "0", "Dropout inside the feed-forward layers"},
    {"dropout-src", Value, "P", "0", "Dropout of whole source tokens"},
    {"dropout-trg", Value, "P", "0", "Dropout of whole target tokens"},
    {"label-smoothing", Value, "P", "0", "The share of each target that is spread over all words"},
    {"optimizer", Value, "NAME", "adam", "The only optimizer there is"},
    {"optimizer-params", Values, "B1 B2 EPS", "0.9 0.999 1e-08",
     "Adam's two decay rates and its epsilon"},
    {"optimizer-delay", Value, "N", "1",
     "Compute each batch in N parts on each device, to save memory"},
    {"learn-rate", Value, "X", "0.0001", "The learning rate", 'l'},
    {"lr-warmup", Value, "AMOUNT", "0", "Raise the rate from 0 over this long"},
    {"lr-decay-inv-sqrt", Values, "AMOUNT [START]", "0",
     "Scale the rate by sqrt(AMOUNT / t) from then on, or from START"},
    {"clip-norm", Value, "X", "1", "Clip the norm of the summed loss's gradient. 0 for never"},
    {"exponential-smoothing", Value, "[X]", "0",
     "Save a moving average of the weights, at this rate (bare: 0.0001)", 0, "0.0001"},
    {"layer-norm-gradient", Value, "WHICH", nullptr,
     "exact, or marian for its approximate one, which a run taken over from Marian keeps"},
});

constexpr auto kSchedule = std::to_array<OptionSpec>({
    {"after", Value, "AMOUNT,...", "0e", "End at the first of these. 0 for never", 'a'},
    {"after-epochs", Value, "N", "0", "Also end after N epochs", 'e'},
    {"after-batches", Value, "N", "0", "Also end after N updates"},
    {"save-freq", Value, "AMOUNT,TIME", "10000u",
     "Save this often, as in 5000u,10min. Without a time, also every 15min"},
    {"overwrite", Flag, "", "false", "Don't keep MODEL.iterN.npz at each AMOUNT of --save-freq"},
    {"disp-freq", Value, "AMOUNT", "1000u", "Log the cost this often"},
    {"disp-first", Value, "N", "0", "Also log each of the first N updates"},
    {"cost-type", Value, "TYPE", "ce-sum",
     "Log ce-sum, ce-mean-words, ce-mean (per sentence) or perplexity"},
    {"disp-label-counts", Flag, "", "true", "Log ce-sum as cost per label times labels"},
    {"lr-report", Flag, "", "false", "Log the learning rate"},
});

constexpr auto kValidation = std::to_array<OptionSpec>({
    {"valid-sets", Files, "SRC TRG", nullptr, "Parallel text to validate on"},
    {"valid-freq", Value, "AMOUNT", "10000u", "Validate this often, and at the end"},
    {"valid-metrics", Values, "NAME...", "cross-entropy",
     "cross-entropy, ce-sum, ce-mean-words, perplexity, bleu, bleu-detok, chrf, translation, "
     "valid-script"},
    {"early-stopping", Value, "N", "10", "End after N validations without a new best. 0 for never"},
    {"early-stopping-on", Value, "WHICH", "first", "Going by the first metric, or all, or any"},
    {"keep-best", Flag, "", "false", "Keep each metric's best as MODEL.best-METRIC.npz"},
    {"valid-reset-stalled", Flag, "", nullptr,
     "On resume, count the stalls from 0: once for the same data"},
    {"valid-reset-all", Flag, "", nullptr, "The same, and forget the best scores"},
    {"valid-mini-batch", Value, "N", "32", "Sentences that are computed together"},
    {"valid-max-length", Value, "N", "1000", "Cut longer sentences short"},
    {"valid-translation-output", File, "FILE", "",
     "Write the translations here. {E}, {U}, {B}, {T}: epoch, update, batch, labels"},
    {"valid-script-path", File, "SCRIPT", "",
     "Prints the score for the metrics translation and valid-script"},
    {"valid-script-args", Texts, "ARG...", nullptr,
     "Its arguments, before the file of translations"},
    {"valid-log", File, "FILE", "", "Append the scores to this file too"},
    {"quiet-translation", Flag, "", "false", "Don't log sample translations"},
});

constexpr auto kIdle = std::to_array<OptionSpec>({
    {"sync-sgd", Flag, "", nullptr, "Updates are always synchronous"},
    {"shuffle-in-ram", Flag, "", nullptr, "A shuffle always takes bounded memory"},
    {"tempdir", File, "DIR", nullptr,
     "The prepared corpus lies beside the model, to outlive the node", 'T'},
});

constexpr const char* kIntroduction =
    R"(Usage: fermata [train] -t SRC TRG -v SRC_VOCAB TRG_VOCAB -m MODEL.npz [OPTION...]
       fermata decode|score|vocab|status|drill|run --help

Trains a Transformer translation model, under Marian's option names. On SIGTERM it saves and exits
with 143, and the same command then carries on, bit for bit.
)";

constexpr const char* kClosing = R"(
An AMOUNT is a number, perhaps with k, M or G, of updates (5000, 2ku) or target labels (1Gt);
--after and --save-freq also take epochs (10e). A TIME is in seconds, or has ms, s, min, h or d.
A switch takes true or false, and is true when bare.

Exit status:
  0             Training is finished, or its stream has ended
  128 + signal  Stopped early: 143 for SIGTERM or a limit. Run the same command to resume
  74            The state could not be saved; the previous checkpoint stands
  2             Bad options or input; nothing was changed
  1             Any other failure
)";

}  // namespace

const Command& trainCommand() {
  static const Command kCommand{"train",
                                kIntroduction,
                                kClosing,
                                {{"The run", kRun},
                                 generalOptions(),
                                 deviceOptions(),
                                 {"Several GPUs or ranks", kRanks},
                                 {"Stopping", kSignals},
                                 {"Data", kData},
                                 sentencePieceOptions(),
                                 modelOptions(),
                                 {"Training", kTraining},
                                 {"Ending, saving and logging", kSchedule},
                                 {"Validation", kValidation},
                                 searchOptions(),
                                 {"Without effect", kIdle, true}}};
  return kCommand;
}

}  // namespace fermata::trainer
