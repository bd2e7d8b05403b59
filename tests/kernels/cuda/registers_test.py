"""Checks the budgets of registers and spills, which decide the speed of the kernels.

Its arguments are the folder of the headers of Random123, and the command that starts nvcc.
"""

import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
RANDOM123, *NVCC = sys.argv[1:]
CARDS = (80, 90, 100, 120)
RELEASE = "release 13.0,"  # Another ptxas has other figures.
SKIPPED = 77

# The most registers on each of CARDS, with bfloat16 as the type of a template. They are those of a
# stand-alone step with the same kernels. A kernel that isn't listed may have any number.
REGISTERS = {
    "activate<Relu>": (52, 52, 48, 48),
    "activate<Swish>": (52, 52, 48, 48),
    "activateBackward<Relu>": (112, 114, 112, 112),
    "activateBackward<Swish>": (120, 120, 112, 113),
    "adam": (48, 47, 47, 46),
    "addAndNorm<1>": (39, 40, 32, 40),
    "addAndNorm<2>": (48, 48, 54, 56),
    "addAndNorm<4>": (84, 114, 80, 80),
    "addAndNormBackward<1>": (80, 95, 127, 128),
    "addAndNormBackward<2>": (127, 127, 128, 128),
    "addAndNormBackward<4>": (219, 231, 243, 243),
    "addParts": (32, 32, 32, 36),
    "addRows": (40, 40, 48, 48),
    "attend<128, false>": (144, 150, 202, 198),
    "attend<128, true>": (156, 157, 212, 212),
    "attend<32, false>": (68, 76, 78, 78),
    "attend<32, true>": (80, 80, 80, 80),
    "attend<64, false>": (80, 80, 80, 80),
    "attend<64, true>": (80, 80, 80, 80),
    "attendBackward<128, false>": (230, 232, 254, 254),
    "attendBackward<128, true>": (241, 248, 254, 254),
    "attendBackward<32, false>": (104, 108, 128, 128),
    "attendBackward<32, true>": (128, 126, 128, 128),
    "attendBackward<64, false>": (128, 128, 128, 128),
    "attendBackward<64, true>": (128, 128, 128, 128),
    "embed": (30, 29, 32, 32),
    "holdRow": (128, 128, 128, 128),
    "joinSegments": (38, 40, 34, 42),
    "readRowTwice<false>": (48, 48, 56, 56),
    "sumSegments<false>": (60, 56, 64, 55),
    "totalOfParts": (26, 26, 26, 26),
    "totalParts": (40, 50, 28, 38),
}

# The most bytes that are stored and loaded again. No other kernel may use local memory at all.
SPILLS = {
    "addAndNormBackward<2>": {100: (36, 40), 120: (36, 36)},
    "attend<64, false>": {80: (36, 48), 90: (12, 8), 100: (4, 4), 120: (4, 4)},
    "attend<64, true>": {80: (44, 40), 90: (44, 40), 100: (16, 28), 120: (12, 12)},
    "attendBackward<64, false>": {90: (4, 4), 100: (16, 48), 120: (16, 48)},
    "attendBackward<64, true>": {100: (12, 48)},
    "holdRow": {80: (12, 24), 90: (12, 24)},
}

KERNEL = re.compile(
    r"entry function '(\S+)'.*?(\d+) bytes stack frame, (\d+) bytes spill stores, "
    r"(\d+) bytes spill loads.*?Used (\d+) registers",
    re.DOTALL,
)


def short_name(mangled):
    name = subprocess.check_output(["c++filt", mangled], text=True)
    name = re.sub(r"^void |(\w+|\(anonymous namespace\))::", "", name).split("(")[0]
    return re.sub(r"<Bfloat16>|Bfloat16, ", "", name)


def compile_for(card):
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "all.cu"
        kernels = sorted(ROOT.glob("kernels/cuda/*.cu"))
        source.write_text("".join(f'#include "{file}"\n' for file in kernels))
        flags = f"-std=c++20 -O3 --expt-relaxed-constexpr -arch=sm_{card} -cubin -Xptxas -v"
        flags += " -DR123_USE_SSE=0 -DR123_USE_AES_NI=0"
        command = [*NVCC, *flags.split(), "-I", ROOT, "-Xcompiler", f"-idirafter,{RANDOM123}"]
        command += [source, "-o", Path(folder) / "all.cubin"]
        log = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    return {short_name(name): [*map(int, figures)] for name, *figures in KERNEL.findall(log)}


class Kernels(unittest.TestCase):
    def test_none_needs_more_registers_or_spills_than_its_budget(self):
        for column, card in enumerate(CARDS):
            kernels = compile_for(card)
            self.assertLessEqual({*REGISTERS, *SPILLS}, {*kernels})
            for name, (stack, stores, loads, registers) in kernels.items():
                with self.subTest(kernel=name, card=card):
                    self.assertLessEqual(registers, REGISTERS.get(name, [255] * 4)[column])
                    most_stores, most_loads = SPILLS.get(name, {}).get(card, (0, 0))
                    self.assertLessEqual(stores, most_stores)
                    self.assertLessEqual(loads, most_loads)
                    self.assertTrue(stack == 0 or most_stores > 0)


if __name__ == "__main__":
    if RELEASE not in subprocess.check_output([*NVCC, "--version"], text=True):
        print(f"Skipped: the budgets are for nvcc's {RELEASE} and this is another")
        sys.exit(SKIPPED)
    unittest.main(argv=sys.argv[:1])
