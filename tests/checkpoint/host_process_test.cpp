// These tests run the store in a process that forks, changes its directory and sets a locale.
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <locale>
#include <random>

#include "fermata/fermata.hpp"
#include "support/forwarding_file_system.hpp"
#include "support/scratch.hpp"

namespace fermata {
namespace {

class HostProcess : public testing::Test {
 protected:
  void TearDown() override {
    std::locale::global(std::locale::classic());
    std::filesystem::current_path(start);
  }

  static void useLocale(char separator, char point) {
    struct Punctuation : std::numpunct<char> {
      char do_thousands_sep() const override { return marks[0]; }
      char do_decimal_point() const override { return marks[1]; }
      std::string do_grouping() const override { return "\3"; }
      std::string marks;
    };
    auto punctuation = std::make_unique<Punctuation>();
    punctuation->marks = {separator, point};
    std::locale::global(std::locale(std::locale::classic(), punctuation.release()));
  }

  test::Scratch scratch;
  Path home = scratch / "store";
  Path start = std::filesystem::current_path();
};

TEST_F(HostProcess, AStoreAndAStopFileSurviveAChangeOfDirectory) {
  std::filesystem::current_path(scratch.path());
  StopSource stop;
  const StopTriggers triggers(stop, {.file = "STOP"});
  CheckpointStore store("store", {});
  std::filesystem::create_directory("data");
  std::filesystem::current_path("data");
  EXPECT_EQ(store.save([](Draft& draft) { draft.write("state", "one"); }).read("state"), "one");
  EXPECT_EQ(test::slurp(home / "00000001/state"), "one");
  scratch.write("STOP", "");
  EXPECT_FALSE(stop.token().sleepFor(std::chrono::minutes(1)));
}

TEST_F(HostProcess, AForkedChildNeitherKeepsTheLockNorTouchesItsParentsDraft) {
  auto store = std::make_unique<CheckpointStore>(home, StopToken());
  auto draft = std::make_unique<Draft>(store->begin());
  draft->write("state", "one");
  const pid_t child = ::fork();
  if (child == 0) {
    draft.reset();
    const bool refused = test::messageOf<SaveError>([&] { store->begin(); }).starts_with("this");
    const auto links = std::filesystem::directory_iterator("/proc/self/fd");
    const bool holds = std::any_of(begin(links), end(links), [&](const auto& link) {
      std::error_code ignored;
      return std::filesystem::equivalent(link, home / "lock", ignored);
    });
    store.reset();
    ::_exit(refused && !holds ? 0 : 1);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(inspectStore(FileSystem::posix(), home, {}).inUse);
  EXPECT_EQ(draft->commit().read("state"), "one");
}

TEST_F(HostProcess, AnyNameAndCountIsReadBackUnderAnotherLocale) {
  std::mt19937_64 random(1);
  const std::vector<std::string> pieces{"\xEF\xBF\xBF", "\xC2\xA0",     "\xC2\x85",
                                        "\xE2\x80\xA8", "\xEF\xBB\xBF", "\\",
                                        "\"",           ": ",           " #"};
  std::map<std::string, std::size_t> sizes{{std::string(255, '\n'), 1}};
  while (sizes.size() < 200) {
    std::string name;
    for (auto left = 1 + random() % 6; left > 0; --left) {
      name += random() % 3 == 0 ? pieces[random() % pieces.size()]
                                : std::string(1, static_cast<char>(1 + random() % 255));
    }
    if (name.find_first_of("/.") == std::string::npos) sizes[name] = random() % 3000;
  }
  const Progress progress{random(), random(), random(), {random(), random(), random()}};
  useLocale(',', '.');
  const std::string yaml = formatProgress(progress);
  CheckpointStore(home, {}).save([&](Draft& draft) {
    for (const auto& [name, size] : sizes) draft.write(name, std::string(size, 'x'));
  });

  useLocale('.', ',');
  EXPECT_EQ(parseProgress(yaml), progress);
  const Generation saved = CheckpointStore(home, {}).latest().value();
  ASSERT_EQ(saved.files.size(), sizes.size());
  for (const auto& [name, size] : sizes) EXPECT_EQ(saved.files.at(name).size, size);
}

TEST_F(HostProcess, WhatTheFirstReleaseWroteUnderALocaleOpens) {
  std::filesystem::copy(test::sourcePath("tests/samples/store-v1-locale"), home,
                        std::filesystem::copy_options::recursive);
  const std::optional<Generation> saved = CheckpointStore(home, {}).latest();
  EXPECT_EQ(saved.value().files.at("state").size, 1024U);
  EXPECT_EQ(savedProgress(saved).value().labels, 1'234'567U);
}

TEST_F(HostProcess, FilesWrittenByPathCostLinearWorkAndAStrayOneStillFailsTheSave) {
  struct Counting : test::ForwardingFileSystem {
    std::vector<std::string> list(const Path& directory) override {
      std::vector<std::string> names = posix().list(directory);
      listed += names.size();
      return names;
    }
    std::size_t listed = 0;
  } files;
  constexpr std::size_t kFiles = 1000;
  CheckpointStore store(home, {}, {&files});
  Draft draft = store.begin();
  for (std::size_t i = 0; i < kFiles; ++i) {
    draft.writeFile(std::to_string(i), [&](const Path& file) {
      test::overwrite(file, "x");
      if (i == kFiles / 2) test::overwrite(file.string() + ".data", "x");
    });
  }
  EXPECT_THAT(test::messageOf<SaveError>([&] { draft.commit(); }), testing::HasSubstr("500.data"));
  EXPECT_LT(files.listed, 2 * kFiles);
}

}  // namespace
}  // namespace fermata
