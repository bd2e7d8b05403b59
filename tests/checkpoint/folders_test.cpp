// These tests check folders that a library has written into a draft.
#include <gmock/gmock.h>

#include "fermata/checkpoint.hpp"
#include "support/scratch.hpp"

namespace fermata {
namespace {

class Folders : public testing::Test {
 protected:
  static void fill(const Path& folder) {
    std::filesystem::create_directories(folder / kDeep / "empty");
    test::overwrite(folder / "manifest.yml", "the library's");
    test::overwrite(folder / kDeep / "odd \"\n\xFF name", std::string(3 << 20, 'w'));
  }

  Generation save() {
    return store.save([](Draft& draft) { draft.writeFolder("model", fill); });
  }

  /// YAML has a limit on the length of a plain key, which this path exceeds.
  static inline const Path kDeep = Path(std::string(250, 'a')) / std::string(250, 'b') /
                                   std::string(250, 'c') / std::string(250, 'd') / "e";
  test::Scratch scratch;
  CheckpointStore store{scratch / "store", {}};
};

TEST_F(Folders, AreVerifiedCopiedAndPrunedWithAllThatIsInThem) {
  for (int i = 0; i < 3; ++i) save();
  EXPECT_THAT(test::namesIn(store.directory()),
              testing::ElementsAre("00000002", "00000003", "lock"));
  test::flipBit(store.directory() / "00000003/model" / kDeep / "odd \"\n\xFF name", 5);
  std::vector<Path> loaded;
  store.resume([&](const Generation& saved) { loaded.push_back(saved.path("model")); });
  EXPECT_THAT(loaded, testing::ElementsAre(store.directory() / "00000002/model"));

  const Generation copy = store.rollBack(2);
  EXPECT_EQ(store.latest().value().id, copy.id);
  EXPECT_EQ(copy.read("model/manifest.yml"), "the library's");
  EXPECT_TRUE(std::filesystem::is_directory(copy.path("model") / kDeep / "empty"));
}

TEST_F(Folders, PruningLeavesAUsersFileAndWhateverALinkLeadsTo) {
  const Path note = save().path("model") / "note";
  test::overwrite(note, "mine");
  const Path moved = save().path("model");
  std::filesystem::rename(moved, scratch / "moved");
  std::filesystem::create_symlink(scratch / "moved", moved);
  for (int i = 0; i < 2; ++i) save();
  EXPECT_THAT(test::namesIn(note.parent_path()), testing::ElementsAre("note"));
  EXPECT_EQ(test::slurp(scratch / "moved/manifest.yml"), "the library's");
}

TEST_F(Folders, AHardLinkToAUsersFileBecomesACopy) {
  const Path words = scratch.write("words", "old");
  store.save([&](Draft& draft) {
    draft.writeFolder("model", [&](const Path& folder) { create_hard_link(words, folder / "a"); });
    draft.writeFile("b", [&](const Path& file) { create_hard_link(words, file); });
  });
  test::overwrite(words, "new");
  const Generation saved = store.latest().value();
  EXPECT_EQ(saved.read("model/a") + saved.read("b"), "oldold");
}

TEST_F(Folders, ALinkInsideOrAFileBesideIsRefused) {
  const auto errorOf = [&](const std::function<void(const Path&)>& produce) {
    return test::messageOf<SaveError>(
        [&] { store.save([&](Draft& draft) { draft.writeFolder("model", produce); }); });
  };
  const std::string outside = scratch.write("outside", "mine");
  EXPECT_THAT(errorOf([&](const Path& folder) { create_symlink(Path(outside), folder / "link"); }),
              testing::HasSubstr("link' is a link"));
  EXPECT_THAT(errorOf([](const Path& folder) { test::overwrite(folder.string() + ".json", ""); }),
              testing::HasSubstr("has also made 'model.json'"));
  EXPECT_THAT(test::namesIn(store.directory()), testing::ElementsAre("lock"));
  EXPECT_EQ(test::slurp(outside), "mine");
}

}  // namespace
}  // namespace fermata
