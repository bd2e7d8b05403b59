// Makes sure, before training, that all ranks run the same release with the same options, and tells
// them the sizes of the vocabularies. Only rank 0 reads files. All of this throws `Stopped`.
#pragma once

#include "fermata/communicator.hpp"
#include "fermata/log.hpp"
#include "trainer/model/transformer.hpp"
#include "trainer/parallel/devices.hpp"

namespace fermata::trainer {

/// For the leader. It waits until each rank has allocated the model, and returns the widest
/// precision of any rank, since one with an older card may lack bfloat16.
kernels::Type sendHandshake(Communicator& ranks, const Devices& devices,
                            const std::string& optionsYaml, const Transformer& model);

/// For another rank. It fills in the sizes of the vocabularies. Throws `InputError` if this rank's
/// release, options or device don't match the leader's.
void receiveHandshake(Communicator& ranks, const Devices& devices, const std::string& optionsYaml,
                      ModelConfig& architecture, const LogSink& log);
/// The reply to the handshake, once the rank has allocated the model.
void reportReady(Communicator& ranks, kernels::Type precision);

}  // namespace fermata::trainer
