#!/usr/bin/env python3
"""Writes a parallel corpus of numbers in English and German words, with its vocabulary.

It is small, but takes real learning: German says the units before the tens.
"""

import argparse
import random
from pathlib import Path

ENGLISH_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen
    fourteen fifteen sixteen seventeen eighteen nineteen"""
ENGLISH_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
GERMAN_SMALL = """null ein zwei drei vier fünf sechs sieben acht neun zehn elf zwölf dreizehn
    vierzehn fünfzehn sechzehn siebzehn achtzehn neunzehn"""
GERMAN_TENS = "zwanzig dreißig vierzig fünfzig sechzig siebzig achtzig neunzig"


def spell(number: int, german: bool) -> list[str]:
    """The words of a number below a million, and none for 0."""
    for size, name in ((1000, ("thousand", "tausend")), (100, ("hundred", "hundert"))):
        if number >= size:
            return [*spell(number // size, german), name[german], *spell(number % size, german)]
    if number < 20:
        return [(GERMAN_SMALL if german else ENGLISH_SMALL).split()[number]] if number else []
    tens = (GERMAN_TENS if german else ENGLISH_TENS).split()[number // 10 - 2]
    units = spell(number % 10, german)
    return [*units, "und", tens] if german and units else [tens, *units]


def in_german(number: int) -> list[str]:
    words = spell(number, german=True)
    return [*words[:-1], "eins"] if words[-1] == "ein" else words


def write_lines(file: Path, lines: list[str]) -> None:
    file.write_text("".join(line + "\n" for line in lines), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets train.en, train.de and vocab.txt")
    folder: Path = parser.parse_args().folder

    generator = random.Random(1)
    numbers = [generator.randrange(1, 10 ** generator.randint(2, 6)) for _ in range(10_000)]
    english = [" ".join(spell(number, german=False)) for number in numbers]
    german = [" ".join(in_german(number)) for number in numbers]
    words = sorted({word for line in english + german for word in line.split()})

    folder.mkdir(parents=True, exist_ok=True)
    write_lines(folder / "train.en", english)
    write_lines(folder / "train.de", german)
    write_lines(folder / "vocab.txt", ["</s>", "<unk>", *words])


if __name__ == "__main__":
    main()
