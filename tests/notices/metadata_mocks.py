"""Imitates the metadata services of AWS, Google Cloud and Azure, on loopback."""

import http.server
import json
import secrets
import threading
import time
from collections.abc import Callable
from email.message import Message
from email.utils import formatdate
from typing import Any

Reply = tuple[int, bytes]


class MetadataMock:
    """Serves from its creation until `close`. `fault` replaces every reply while it is set."""

    cloud = ""
    variable = "FERMATA_METADATA_ENDPOINT"

    def __init__(self) -> None:
        self.requests = 0
        self.deadline: float | None = None
        self.is_at_risk = False
        self.fault: Callable[[], Reply] | None = None
        mock = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def serve(self) -> None:
                fault = mock.fault
                status, body = (
                    fault() if fault else mock.reply(self.command, self.path, self.headers)
                )
                mock.requests += 1
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_PUT = do_POST = serve

            def log_message(self, *_: object) -> None:
                pass

        class Server(http.server.ThreadingHTTPServer):
            def handle_error(self, *_: object) -> None:
                pass  # The client has given up.

        self._server = Server(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    @property
    def environment(self) -> dict[str, str]:
        """Names the mock, and a proxy that doesn't exist."""
        scheme = "" if self.cloud == "gcp" else "http://"
        proxies = dict.fromkeys(["http_proxy", "HTTP_PROXY", "ALL_PROXY"], "http://127.0.0.1:9")
        endpoint = f"{scheme}127.0.0.1:{self._server.server_port}"
        return {**proxies, "no_proxy": "", "NO_PROXY": "", self.variable: endpoint}

    def preempt(self, seconds: float) -> None:
        self.deadline = time.time() + seconds

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def reply(self, method: str, path: str, headers: Message) -> Reply:
        raise NotImplementedError


class Aws(MetadataMock):
    """Its tokens expire after `lifetime` seconds, whatever was asked for."""

    cloud = "aws"
    variable = "AWS_EC2_METADATA_SERVICE_ENDPOINT"
    lifetime = 0.5

    def __init__(self) -> None:
        self.tokens: dict[str, float] = {}
        self.refusals = 0
        super().__init__()

    def reply(self, method: str, path: str, headers: Message) -> Reply:
        if path == "/latest/api/token":
            asked = int(headers.get("X-aws-ec2-metadata-token-ttl-seconds", 0))
            if method != "PUT" or not 1 <= asked <= 21600 or "X-Forwarded-For" in headers:
                return 400, b""
            self.tokens[token := secrets.token_urlsafe()] = time.monotonic() + self.lifetime
            return 200, token.encode()
        if self.tokens.get(headers.get("X-aws-ec2-metadata-token", ""), 0) < time.monotonic():
            self.refusals += 1
            return 401, b""
        when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self.deadline))
        if path == "/latest/meta-data/spot/instance-action" and self.deadline:
            return 200, json.dumps({"action": "terminate", "time": when}).encode()
        if path == "/latest/meta-data/events/recommendations/rebalance" and self.is_at_risk:
            return 200, json.dumps({"noticeTime": when}).encode()
        return 404, b"<html>Not Found</html>"


class Gcp(MetadataMock):
    cloud = "gcp"
    variable = "GCE_METADATA_HOST"

    def reply(self, method: str, path: str, headers: Message) -> Reply:
        if headers["Metadata-Flavor"] != "Google":
            return 403, b""
        if (method, path) != ("GET", "/computeMetadata/v1/instance/preempted"):
            return 404, b""
        return 200, b"TRUE" if self.deadline else b"FALSE"


class Azure(MetadataMock):
    """A neighbour is always about to be preempted."""

    cloud = "azure"

    def reply(self, method: str, path: str, headers: Message) -> Reply:
        if headers["Metadata"] != "true" or method != "GET":
            return 400, b""
        if path.startswith("/metadata/instance/compute/name?"):
            return 200, b"fleet_3"
        if path != "/metadata/scheduledevents?api-version=2020-07-01":
            return 404, b""
        events = [_event("Preempt", "fleet_30", time.time() + 30)]
        if self.is_at_risk:
            events.append(_event("Reboot", "fleet_3", time.time() + 86400))
        if self.deadline:
            events.append(_event("Preempt", "fleet_3", self.deadline))
        return 200, json.dumps({"DocumentIncarnation": len(events), "Events": events}).encode()


def _event(kind: str, machine: str, when: float) -> dict[str, Any]:
    return {
        "EventId": f"{kind}-{machine}",
        "EventType": kind,
        "Resources": [machine],
        "EventStatus": "Scheduled",
        "NotBefore": formatdate(when, usegmt=True),
    }


MOCKS: list[type[MetadataMock]] = [Aws, Gcp, Azure]
