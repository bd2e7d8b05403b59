// Computes BLEU and chrF for a whole corpus, from 0 to 100, as sacreBLEU 2 does by default. Both
// functions throw `Stopped` after a stop.

#pragma once

#include <span>
#include <string>

#include "fermata/stop.hpp"

namespace fermata::trainer {

/// Its sacreBLEU signature is nrefs:1|case:mixed|eff:no|tok:13a|smooth:exp. If the text is
/// `unsegmented`, each character of a script that has no spaces, such as Chinese, is a word.
double bleu(std::span<const std::string> translations, std::span<const std::string> references,
            const StopToken& stop, bool unsegmented = false);

/// Its sacreBLEU signature is nrefs:1|case:mixed|eff:yes|nc:6|nw:0|space:no.
double chrf(std::span<const std::string> translations, std::span<const std::string> references,
            const StopToken& stop);

}  // namespace fermata::trainer
