"""A loopback server for Gemini's REST API (content, files, batches) and OpenAI's chat completions.

    with FakeGemini(lambda call: "Yes.") as server:
        client = Client(server.options())            # or main(["judge", ..., *server.flags()])

`respond` gets each `Call`, and returns a text, a dict (sent as JSON text), a `Finish` or a `Fault`.
"""

import base64
import json
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "fake-key-for-the-loopback-server"


@dataclass
class Call:
    """One question as it reached the server. `attempt` counts from 1 for the same prompt and audio."""

    prompt: str
    audio: list[bytes]
    schema: dict | None
    model: str
    body: dict
    attempt: int = 1
    time: float = field(default_factory=time.monotonic)


@dataclass
class Finish:
    """A 200 that ends otherwise than well. `blocked` stops the prompt itself, and leaves no candidate."""

    reason: str = "STOP"
    text: str = ""
    blocked: bool = False


@dataclass
class Fault:
    """An error response; with `hang`, that many seconds of silence and a closed connection."""

    status: int = 503
    message: str = "The model is overloaded."
    delay: float | None = None
    quota: str = "GenerateRequestsPerMinutePerProjectPerModel"
    hang: float | None = None
    code: str | None = None  # OpenAI's, in place of the status

    def body(self):
        details = []
        if self.status == 429 and self.quota:
            details.append({"@type": _RPC + "QuotaFailure", "violations": [{"quotaId": self.quota}]})
        if self.delay is not None:
            details.append({"@type": _RPC + "RetryInfo", "retryDelay": f"{self.delay}s"})
        names = {400: "INVALID_ARGUMENT", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}
        status = names.get(self.status, "UNAVAILABLE")
        code = self.code or self.status
        return {"error": {"code": code, "message": self.message, "status": status, "details": details}}


_RPC = "type.googleapis.com/google.rpc."
DAILY_QUOTA = Fault(429, "Quota exceeded.", delay=0.01, quota="GenerateRequestsPerDayPerProjectPerModel")
SPENDING_CAP = Fault(429, "Your project has exceeded its monthly spending cap.", quota="")


def _either(value, camel, snake):
    """Google's JSON takes a field under either name."""
    return value.get(camel) or value.get(snake)


class FakeGemini:
    def __init__(self, respond, served="fake-model-001", latency=0.0, usage=(100, 64, 50), keep=True):
        """`usage` is each reply's text, audio and output tokens, or None. `keep` fills `calls`."""
        self.respond, self.served, self.latency, self.usage, self.keep = respond, served, latency, usage, keep
        self.calls, self.paths, self.files, self.jobs = [], [], {}, {}
        self.batch_state, self.after_create = "BATCH_STATE_SUCCEEDED", None
        self.batch_error = self.before_create = self.most_enqueued = None
        self.in_flight = self.most_in_flight = 0
        self._attempts, self._lock = Counter(), threading.Lock()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.fake = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def options(self, **changes):
        from paperlib.instruct.options import Options

        other = (
            {"model": "other-judge", "base_url": self.url + "/v1"}
            if changes.get("provider") == "openai"
            else {}
        )
        return Options(**{"api_key": KEY, "base_url": self.url, **other, **changes})

    def flags(self, provider="gemini"):
        if provider == "gemini":
            return ["--api_key", KEY, "--base-url", self.url]
        return [
            "--api_key",
            KEY,
            "--base-url",
            self.url + "/v1",
            "--provider",
            provider,
            "--model_name",
            "other-judge",
        ]

    def _outcome(self, call):
        with self._lock:
            self._attempts[same := hash((call.prompt, *call.audio))] += 1
            call.attempt = self._attempts[same]
            self.calls += [call] if self.keep else []
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            time.sleep(self.latency)
            outcome = self.respond(call)
        finally:
            with self._lock:
                self.in_flight -= 1
        outcome = json.dumps(outcome, ensure_ascii=False) if isinstance(outcome, dict) else outcome
        return Finish(text=outcome) if isinstance(outcome, str) else outcome

    def _audio(self, part):
        if inline := _either(part, "inlineData", "inline_data"):
            return base64.urlsafe_b64decode(inline["data"])
        return self.files[_either(part["fileData"], "fileUri", "file_uri").removeprefix(self.url + "/v1/")]

    def generate(self, model, body):
        parts = body["contents"][0]["parts"]
        clips = [self._audio(part) for part in parts if "text" not in part]
        schema = body.get("generationConfig", {}).get("responseJsonSchema")
        outcome = self._outcome(Call(parts[0]["text"], clips, schema, model, body))
        if isinstance(outcome, Fault):
            return outcome
        response = {"modelVersion": self.served}
        if outcome.blocked:
            response["promptFeedback"] = {"blockReason": outcome.reason}
        else:
            content = {"role": "model", **({"parts": [{"text": outcome.text}]} if outcome.text else {})}
            response["candidates"] = [{"content": content, "finishReason": outcome.reason}]
        if self.usage:
            text, heard, output = self.usage
            response["usageMetadata"] = {
                "promptTokenCount": text + heard,
                "promptTokensDetails": [{"modality": "AUDIO", "tokenCount": heard}],
                "candidatesTokenCount": output - output // 2,
                "thoughtsTokenCount": output // 2,
            }
        return response

    def complete(self, body):
        parts = body["messages"][0]["content"]
        clips = [base64.b64decode(part["input_audio"]["data"]) for part in parts if "input_audio" in part]
        schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
        outcome = self._outcome(Call(parts[0]["text"], clips, schema, body["model"], body))
        if isinstance(outcome, Fault):
            return outcome
        finish = {"STOP": "stop", "MAX_TOKENS": "length"}.get(outcome.reason, "content_filter")
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": outcome.text or None},
            "finish_reason": finish,
        }
        response = {
            "id": "1",
            "object": "chat.completion",
            "created": 0,
            "model": self.served,
            "choices": [choice],
        }
        if self.usage:
            response["usage"] = {"prompt_tokens": sum(self.usage[:2]), "completion_tokens": self.usage[2]}
        return response

    def create_job(self, model, batch):
        if self.before_create:
            return self.before_create
        lines, requests = [], self.files[batch["inputConfig"]["fileName"]].splitlines()
        if self.most_enqueued and len(requests) > self.most_enqueued[0]:
            return self.most_enqueued[1]
        for line in map(json.loads, requests):
            outcome = self.generate(model, line["request"])
            result = outcome.body() if isinstance(outcome, Fault) else {"response": outcome}
            lines.insert(0, json.dumps({"key": line["key"], **result}))  # results come in any order
        name = f"batches/job{len(self.jobs)}"
        self.files[results := f"files/results{len(self.jobs)}"] = "\n".join(lines).encode()
        self.jobs[name] = {"displayName": batch["displayName"], "output": {"responsesFile": results}}
        fault, self.after_create = self.after_create, None
        return fault or {"name": name, "metadata": {"state": "BATCH_STATE_PENDING"}}

    def job(self, name):
        if name not in self.jobs:
            return Fault(404, "No such batch.")
        metadata = {**self.jobs[name], "state": self.batch_state}
        if self.batch_state != "BATCH_STATE_SUCCEEDED":
            del metadata["output"]
        return {"name": name, "metadata": metadata} | (
            {"error": self.batch_error} if self.batch_error else {}
        )


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):  # a client that was killed, or gave up
            super().handle()

    def _send(self, result, headers=None):
        status, headers = 200, dict(headers or {})
        if isinstance(result, Fault):
            if result.hang is not None:
                time.sleep(result.hang)
                self.close_connection = True
                return
            if result.delay is not None and "/chat/" in self.path:
                headers["Retry-After"] = str(result.delay)
            status, result = result.status, result.body()
        data = result if isinstance(result, bytes) else json.dumps(result).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def _upload(self, fake, path, data):
        if path == "/upload/v1/files":
            fake.files[name := f"files/upload{len(fake.paths)}"] = b""
            return self._send({}, {"X-Goog-Upload-URL": f"{fake.url}/upload/session/{name}"})
        fake.files[name := path.removeprefix("/upload/session/")] += data
        state = "final" if "finalize" in self.headers["X-Goog-Upload-Command"] else "active"
        file = {"name": name, "uri": f"{fake.url}/v1/{name}", "state": "ACTIVE"}
        return self._send({"file": file}, {"X-Goog-Upload-Status": state})

    def _route(self):
        fake, path = self.server.fake, self.path.partition("?")[0]
        data = self.rfile.read(size := int(self.headers.get("Content-Length") or 0))
        if len(data) < size:
            raise ConnectionError
        fake.paths.append(f"{self.command} {path}")
        key = self.headers.get("x-goog-api-key") or self.headers.get("Authorization", "").removeprefix(
            "Bearer "
        )
        if key != KEY and not path.startswith("/upload/session/"):
            return self._send(Fault(401 if "/chat/" in path else 400, f"API key not valid: {key}"))
        if path.startswith("/upload/"):
            return self._upload(fake, path, data)
        if path == "/v1/chat/completions":
            return self._send(fake.complete(json.loads(data)))
        name, _, verb = path.removeprefix("/v1/").partition(":")
        if verb == "generateContent":
            too_large = Fault(400, "Request payload size exceeds the limit.")
            return self._send(too_large if size > 20_000_000 else fake.generate(name, json.loads(data)))
        if verb == "batchGenerateContent":
            return self._send(fake.create_job(name, json.loads(data)["batch"]))
        if verb == "download":
            return self._send(fake.files[name])
        if self.command == "DELETE":
            del fake.files[name]
            return self._send({})
        return self._send(
            {"operations": list(map(fake.job, fake.jobs))} if name == "batches" else fake.job(name)
        )

    do_GET = do_POST = do_DELETE = _route
