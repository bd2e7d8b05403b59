// These tests run the program on emulated machines that have a GPU, lack one, or have a broken one.
#include <gmock/gmock.h>

#include <csignal>
#include <cstdlib>

#include "support/process.hpp"

namespace fermata::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

class GpuChoice : public testing::Test {
 protected:
  /// `machine` is the value of FERMATA_EMULATE.
  Process start(const std::string& machine, const std::string& options) const {
    return {"tests/fermata_emulated", task.arguments("run", "--cpu-threads 0 " + options),
            [&] { ::setenv("FERMATA_EMULATE", machine.c_str(), 1); }};
  }

  /// Starts a new run, and returns its output.
  std::string run(const std::string& machine, const std::string& options, int status) {
    std::filesystem::remove_all(task.scratch / "run");
    return resume(machine, options, status);
  }

  std::string resume(const std::string& machine, const std::string& options, int status) {
    return start(machine, "--after 1u " + options).outputAtExit(status);
  }

  static auto isOneError(const std::string& pattern) {
    return testing::MatchesRegex("\\[[-0-9 :]*\\] Error: " + pattern + "\n");
  }

  ToyTask task{20};
};

TEST_F(GpuChoice, AGpuIsTakenUnlessCpuThreadsAreGiven) {
  EXPECT_THAT(run("", "", 0), HasSubstr("Using GPU 0 (Emulated)"));
  EXPECT_THAT(run("gpus=2", "--devices 1", 0), HasSubstr("Using GPU 1"));
  EXPECT_THAT(run("failedCall=0", "--devices 0 --fp16 --cpu-threads 2", 0),
              ContainsRegex("Using the CPU, with 2 threads\n.*--fp16 has no effect"));
}

TEST_F(GpuChoice, Fp16IsBfloat16WhereTheCardAndTheModelAllowAndElseTheLogSaysWhy) {
  const std::string wide = "--dim-emb 32 --transformer-heads 1 ";
  for (const char* flag : {"--fp16", "--precision float16 float32", "--precision bfloat16"})
    EXPECT_THAT(run("", wide + flag, 0), HasSubstr("activations and products are bfloat16"));
  EXPECT_THAT(run("", wide, 0), HasSubstr("--fp16 would use bfloat16"));
  EXPECT_THAT(run("capability=75", wide, 0), testing::Not(HasSubstr("--fp16")));

  for (const auto& [machine, options, why] :
       {std::tuple{"capability=75", "", "compute capability 8.0, and this one has 7.5"},
        {"compiledFor=75", "",
         "built with CMAKE_CUDA_ARCHITECTURES below 80, which have no bfloat16"},
        {"", "--transformer-dim-ffn 20", "multiple of 8, not 20"},
        {"dry=1", "--dim-emb 1088 --transformer-heads 17", "1024 at most, not 1088"}}) {
    // A dry run's cost is NaN.
    EXPECT_THAT(
        run(machine, wide + "--fp16 " + options, std::string(machine) == "dry=1" ? 1 : 0),
        ContainsRegex(std::string("warn.*--fp16: .*") + why + ". So only the matrix products"));
  }
}

TEST_F(GpuChoice, SeveralGpusDoWithoutNcclIfItIsMissingButNotWithoutOneOfThem) {
  EXPECT_THAT(run("gpus=3 nccl=0", "--devices all", 0),
              ContainsRegex("Using GPU 2 .*warn.*through the host.*NCCL"));
  EXPECT_THAT(run("gpus=2", "-d 0 2 --quiet", 2),
              isOneError("--devices asks for GPUs 0 2, but only GPUs 0 to 1 are visible.*"));
}

TEST_F(GpuChoice, AGpuThatIsThereButUnusableGivesStatus1) {
  const std::map<std::string, std::string> lacks{
      {"driver=11080", "the NVIDIA driver is for CUDA 11.8, and this program needs 1[2-9].0"},
      {"cublas=0", "cuBLAS can't be loaded [^\n]*No such file[^\n]*"},
      {"kernelImages=0", "this program has no kernels that GPU 0 and its driver can run"}};
  for (const auto& [machine, lack] : lacks) {
    for (const char* options : {"--quiet", "--quiet --devices 0"})
      EXPECT_THAT(run(machine, options, 1),
                  isOneError(".*, but " + lack + "; give --cpu-threads N.*"));
  }
}

TEST_F(GpuChoice, ARunThatHadAGpuMovesToTheCpuOnlyIfItIsToldTo) {
  run("", "", 0);
  for (const std::string options : {"", "--devices 0"}) {
    resume("gpus=0", options, 0);
    EXPECT_THAT(resume("gpus=0", options + " --after 2u --quiet", 1),
                isOneError(".*, but no GPU is visible; give --cpu-threads N.*"));
  }
  resume("gpus=0", "--after 2u --cpu-threads 1", 0);
}

TEST_F(GpuChoice, WithoutAGpuANewRunTakesTheCpuUnlessAGpuWasAskedFor) {
  if (std::filesystem::exists("/dev/nvidiactl")) GTEST_SKIP() << "this machine has a real GPU";
  const std::map<std::string, std::string> lacks{{"driver=0", "no NVIDIA driver is installed"},
                                                 {"gpus=0", "no GPU is visible"}};
  for (const auto& [machine, lack] : lacks) {
    EXPECT_THAT(run(machine, "", 0), ContainsRegex("Using the CPU, with [^\n]*, since " + lack));
    EXPECT_THAT(run(machine, "--devices 0 --quiet", 2),
                isOneError("--devices asks for GPU 0, but " + lack + "; give --cpu-threads N.*"));
    EXPECT_THAT(namesIn(task.scratch / "run"), testing::IsEmpty());
  }
  EXPECT_THAT(run("gpus=2", "-d 2 --quiet", 2), isOneError(".*only GPUs 0 to 1 are visible.*"));
}

TEST_F(GpuChoice, AGpuThatIsBrokenOrFullGivesStatus1AndOneError) {
  EXPECT_THAT(run("failedCall=0", "--quiet", 1),
              isOneError("GPU 0 failed while starting the driver: [^\n]*--cpu-threads[^\n]*"));
  EXPECT_THAT(run("memory=1000", "--quiet", 1),
              isOneError("GPU 0 is out of memory already; [^\n]*--cpu-threads[^\n]*"));
  EXPECT_THAT(run("memory=4300000", "--quiet", 1),
              isOneError("GPU 0 is out of memory; try a higher --optimizer-delay[^\n]*"));
  const std::string output = run("faultingKernel=100", "", 1);
  EXPECT_THAT(output,
              testing::EndsWith(
                  "an emulated fault; nothing more is saved, and the same command resumes\n"));
  EXPECT_EQ(output.find("GPU 0 failed"), output.rfind("GPU 0 failed"));
}

TEST_F(GpuChoice, AGpuThatHangsHoldsUpNoStopAtTheStartAndLaterOnlyForTheGrace) {
  for (const auto& [call, status] : {std::pair{"0", 143}, {"2000", 74}}) {
    Process process =
        start(std::string("hangingCall=") + call, status == 74 ? "--grace 0.1" : "--grace 1h");
    ASSERT_TRUE(process.await("The emulated GPU hangs"));
    process.signal(SIGTERM);
    EXPECT_EQ(process.finish(), status) << process.output();
  }
}

}  // namespace
}  // namespace fermata::test
