"""Runs SeaweedFS as an S3 server on loopback. Use it only under scripts/isolate."""

import json
import os
import subprocess
from pathlib import Path

from namespace import require_isolation, wait_until

KEY, SECRET = "fermata-key", "a-secret-that-no-log-may-show"
PORT = 8333


class S3Server:
    """Has the empty bucket `runs`. Its gateway is its own process, to be killed and started."""

    def __init__(self, weed: Path, folder: Path) -> None:
        require_isolation()
        self._weed, self._folder = weed, folder
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        foreign = ("AWS_", "RCLONE_")
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith(foreign)},
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{PORT}",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        user = {
            "name": "trainer",
            "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))

    def __enter__(self) -> "S3Server":
        storage = ["-dir=.", "-master.volumeSizeLimitMB=2000", "-volume.max=64"]
        local = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-filer.localSocket=filer.sock"]
        self._start("server", "-filer", "-master.telemetry=false", *storage, *local)
        try:
            self.start_gateway()
            self._await("mkdir", ":s3:runs")
            self._await("copyto", str(self._folder / "s3.json"), ":s3:runs/ready")
            self._await("deletefile", ":s3:runs/ready")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes.values():
            process.kill()
            process.wait()

    def start_gateway(self) -> None:
        local = ["-ip.bind=127.0.0.1", f"-port={PORT}", "-localSocket=s3.sock"]
        self._start("s3", "-filer=127.0.0.1:8888", "-config=s3.json", *local)
        self._await("lsd", ":s3:")

    def kill_gateway(self) -> None:
        self._processes["s3"].kill()
        self._processes["s3"].wait()

    def signal_gateway(self, number: int) -> None:
        self._processes["s3"].send_signal(number)

    def rclone(self, *words: str | Path) -> subprocess.CompletedProcess[str]:
        """Runs rclone with its own defaults."""
        where = ["--s3-provider=Other", f"--s3-endpoint=http://127.0.0.1:{PORT}", "--s3-env-auth"]
        command = ["rclone", "--config=/dev/null", *where, *words]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True)

    def objects(self, path: str) -> dict[str, int]:
        listing = self.rclone("lsjson", "-R", "--files-only", "--no-modtime", f":s3:runs/{path}")
        listing.check_returncode()
        return {entry["Path"]: entry["Size"] for entry in json.loads(listing.stdout)}

    def _start(self, kind: str, *options: str) -> None:
        with (self._folder / "log").open("ab") as log:
            self._processes[kind] = subprocess.Popen(
                [self._weed, kind, *options], cwd=self._folder, stdout=log, stderr=log
            )

    def _await(self, *words: str) -> None:
        quick = ["--retries=1", "--low-level-retries=1"]
        wait_until(
            lambda: self.rclone(*quick, *words).returncode == 0, (self._folder / "log").read_text
        )
