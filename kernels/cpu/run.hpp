#pragma once

#include "kernels/cpu/multiplier.hpp"
#include "kernels/cpu/team.hpp"
#include "kernels/operations.hpp"

namespace fermata::kernels::cpu {

void run(Team& team, const Zero& op);
void run(Team& team, const FillUniform& op);
void run(Team& team, Multipliers& multipliers, const Matmul& op);
void run(Team& team, Multipliers& multipliers, const MatmulPair& op);
void run(Team& team, const AddRows& op);
void run(Team& team, const FinishSums& op);
void run(Team& team, const AddTotal& op);
void run(Team& team, const DropWords& op);
void run(Team& team, const Embed& op);
void run(Team& team, const EmbedBackward& op);
void run(Team& team, const DropAndAdd& op);
void run(Team& team, const AddAndNorm& op);
void run(Team& team, const AddAndNormBackward& op);
void run(Team& team, const Activate& op);
void run(Team& team, const ActivateBackward& op);
void run(Team& team, Multipliers& multipliers, const Attend& op);
void run(Team& team, Multipliers& multipliers, const AttendBackward& op);
void run(Team& team, const AttendToHistory& op);
void run(Team& team, const RankWords& op);
void run(Team& team, const CrossEntropy& op);
void run(Team& team, const RoundWeights& op);
void run(Team& team, const Adam& op);

}  // namespace fermata::kernels::cpu
