"""Installs and packs a build, and uses it from outside. scripts/check-package runs it."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from listings import ROOT, listing_with

BUILD = Path(sys.argv.pop(1)).resolve()
VERSION = re.search(r"project\(fermata VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
TRAINERS_LIBRARIES = "blas|cuda|sentencepiece|libmpi|spdlog|xsmm|gtest"


def run(*command, **options):
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    if result.returncode != 0:
        raise AssertionError(f"{command}: {result.returncode}\n{result.stdout}{result.stderr}")
    return result.stdout


def shell(script, folder, **variables):
    return run("bash", "-e", "-c", script, cwd=folder, env={**os.environ, **variables})


class Outside(unittest.TestCase):
    """The installed tree is moved before it is used."""

    @classmethod
    def setUpClass(cls):
        home = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        (home / "build").symlink_to(BUILD)
        shell(listing_with("cmake --install"), home, HOME=str(home))
        cls.prefix = (home / ".local").rename(home / "moved")

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        shutil.copy(self.prefix / "share/fermata/examples/fit_curve.cpp", self.folder / "main.cpp")

    def expect_the_main_job(self, prefix):
        fermata, data = prefix / "bin/fermata", prefix / "share/fermata"
        self.assertEqual(run(fermata, "--version"), f"Fermata {VERSION}\n")
        self.assertIn(b"/openblas-pthread/libopenblas.so.0", fermata.read_bytes())
        run(data / "scripts/make_numbers.py", self.folder)
        train = [fermata, "-c", data / "configs/demo.yml", "-t", "train.en", "train.de"]
        train += ["-v", "vocab.txt", "vocab.txt", "--cpu-threads", "2"]
        endless = [*train, "--after", "0"]
        with subprocess.Popen(endless, cwd=self.folder, stderr=subprocess.PIPE, text=True) as job:
            next(line for line in job.stderr if "Up. 100 " in line)
            job.terminate()
            saved = int(re.search(r"SIGTERM with update (\d+) saved", job.stderr.read())[1])
        self.assertEqual(job.returncode, 143)
        for model in "model.npz", "whole.npz":
            run(*train, "-m", model, "--after", saved + 700, cwd=self.folder)
        run("cmp", "model.npz", "whole.npz", cwd=self.folder)
        decode = [fermata, "decode", "-c", "model.npz.decoder.yml", "--cpu-threads", "1"]
        source, target = ((self.folder / f"train.{side}").read_text() for side in ("en", "de"))
        first = "".join(source.splitlines(keepends=True)[:20])
        found = run(*decode, cwd=self.folder, input=first).splitlines()
        self.assertGreaterEqual(sum(map(str.__eq__, found, target.splitlines())), 15)

    def expect_a_safe_host(self, program):
        self.assertNotRegex(run("ldd", program), TRAINERS_LIBRARIES)
        run(sys.executable, ROOT / "tests/system/manual/examples_test.py", program)

    def build_host(self, listing, *options):
        (self.folder / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.22)\nproject(host CXX)\n"
            f"add_executable(my_trainer main.cpp)\n{listing}"
        )
        self.build(self.folder, *options)
        self.expect_a_safe_host(self.folder / "out/my_trainer")

    def build(self, source, *options):
        run("cmake", "-G", "Ninja", "-S", source, "-B", self.folder / "out", *options)
        self.assertNotIn("warning:", run("cmake", "--build", self.folder / "out"))

    def expect_the_component_alone(self):
        cache = (self.folder / "out/CMakeCache.txt").read_text()
        found = "\n".join(re.findall(r"^\w+:(?:FILE)?PATH=.*", cache, re.MULTILINE))
        self.assertNotRegex(found.replace(str(self.folder), "").lower(), TRAINERS_LIBRARIES)
        self.assertIn("CMAKE_BUILD_TYPE:STRING=\n", cache)
        run("cmake", "--install", self.folder / "out", "--prefix", self.folder / "installed")
        self.assertFalse((self.folder / "installed").exists())

    def copy_of_the_sources(self):
        """The copy includes changes that aren't committed yet."""
        copy = self.folder / "fermata"
        names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
        for name in names.split("\0"):
            if (ROOT / name).is_file():
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, copy / name)
        return copy

    def test_the_installed_program_trains_stops_resumes_and_translates(self):
        self.expect_the_main_job(self.prefix)

    def test_marians_names_are_installed_in_a_folder_of_their_own(self):
        self.assertEqual([*self.prefix.glob("bin/marian*")], [])
        commands = {"marian": "train", "marian-decoder": "decode"}
        commands |= {"marian-scorer": "score", "marian-vocab": "vocab"}
        for name, command in commands.items():
            link = self.prefix / "libexec/fermata/marian" / name
            self.assertEqual(run(link, "-h"), run(self.prefix / "bin/fermata", command, "-h"))

    def test_nothing_installed_leads_back_to_the_checkout(self):
        for file in [*self.prefix.rglob("*.cmake"), *self.prefix.rglob("*.pc")]:
            self.assertNotIn(str(ROOT), file.read_text(), file)
        self.assertNotIn(str(BUILD) + "/", run("ldd", self.prefix / "bin/fermata"))

    def test_the_program_looks_for_no_library_in_the_working_directory(self):
        for program in BUILD / "fermata", self.prefix / "bin/fermata":
            (path,) = re.findall(r"runpath: \[(.*)\]", run("readelf", "--dynamic", program))
            self.assertTrue(all(entry.startswith("/") for entry in path.split(":")), path)

    def test_each_header_stands_alone_on_the_standard_library(self):
        headers = list(self.prefix.glob("include/fermata/*"))
        self.assertEqual(len(headers), len(list(ROOT.glob("include/fermata/*"))))
        for header in headers:
            for name in re.findall(r"#include (\S+)", header.read_text()):
                self.assertRegex(name, r'^(<\w+>|"fermata/\w+\.hpp")$', header)
        flags = ["-std=c++20", "-fsyntax-only", f"-I{self.prefix}/include", "-x", "c++-header"]
        strict = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"]
        run("clang++", *flags, *strict, *headers)

    def test_find_package(self):
        self.build_host(listing_with("find_package(fermata"), f"-DCMAKE_PREFIX_PATH={self.prefix}")

    def test_the_installed_examples_are_a_project_of_their_own(self):
        flags = ["-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror", f"-DCMAKE_PREFIX_PATH={self.prefix}"]
        self.build(self.prefix / "share/fermata/examples", *flags)
        self.expect_a_safe_host(self.folder / "out/own_loop")

    def test_pkg_config(self):
        (found,) = self.prefix.rglob("fermata.pc")
        shell(listing_with("pkg-config --cflags"), self.folder, PKG_CONFIG_PATH=str(found.parent))
        self.expect_a_safe_host(self.folder / "my_trainer")

    def test_fetch_content_from_a_git_url(self):
        repository = self.copy_of_the_sources()
        author = "-c user.name=test -c user.email=test@localhost"
        shell(f"git init -qb main; git add -A; git {author} commit -qm test", repository)
        listing = listing_with("FetchContent_Declare")
        self.build_host(listing.replace("file:///path/to/fermata", repository.as_uri()))
        self.expect_the_component_alone()

    def test_the_component_installs_alone(self):
        sources = self.copy_of_the_sources()
        shell(listing_with("--target install"), sources, HOME=str(self.folder), MAKEFLAGS="-j2")
        prefix = self.folder / ".local"
        self.assertFalse((prefix / "bin").exists())
        run("cmake", "--install", sources / "build-lib", "--component", "program")
        self.assertIn("drill", run(prefix / "bin/fermata", "--help"))
        self.build_host(listing_with("find_package(fermata"), f"-DCMAKE_PREFIX_PATH={prefix}")

    def test_add_subdirectory_as_a_shared_library(self):
        self.copy_of_the_sources()
        self.build_host(listing_with("add_subdirectory(fermata"), "-DBUILD_SHARED_LIBS=ON")
        self.expect_the_component_alone()

    def test_the_debian_packages(self):
        (self.folder / "build").mkdir()
        shutil.copy(BUILD / "CPackConfig.cmake", self.folder / "build")
        # The machine must not change, so this simulates the install and unpacks the packages here.
        plan = shell('sudo() { "$@" --simulate; }\n' + listing_with("cpack "), self.folder)
        for name in "fermata", "libfermata-dev":
            self.assertRegex(plan, f"Inst {name} .*{VERSION}|{name} is already the newest")
            (package,) = self.folder.glob(f"build/{name}_{VERSION}_*.deb")
            run("dpkg-deb", "--extract", package, self.folder / "root")
            needs = run("dpkg-deb", "--field", package, "Depends")
            self.assertEqual(bool(re.search(TRAINERS_LIBRARIES, needs)), name == "fermata", needs)
        prefix = self.folder / "root/usr"
        self.expect_the_main_job(prefix)
        self.build_host(listing_with("find_package(fermata"), f"-DCMAKE_PREFIX_PATH={prefix}")


if __name__ == "__main__":
    unittest.main(verbosity=2)
