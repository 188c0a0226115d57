"""Servers that the tests start on loopback."""

import collections
import contextlib
import functools
import http.server
import json
import os
import re
import socket
import ssl
import subprocess
import sys
import threading
import time
import types
from pathlib import Path


class _Handler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        server, path = self.server, Path(self.translate_path(self.path))
        server.requests[path.name] += 1
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not path.is_file():
            return super().do_GET()
        content = path.read_bytes()
        ranged = wanted and server.ranges
        body = content[int(wanted[1]) : int(wanted[2]) + 1] if ranged else content
        self.send_response(206 if ranged else 200)
        self.send_header("Content-Length", str(len(body)))
        if ranged:
            span = f"{wanted[1]}-{int(wanted[1]) + len(body) - 1}"
            self.send_header("Content-Range", f"bytes {span}/{len(content)}")
        self.end_headers()
        dropped = server.drops(path.name, len(body))
        server.sent[path.name] += len(body) if ranged else 0
        with contextlib.suppress(OSError):  # a client that wanted only the head hangs up
            self.wfile.write(body[: len(body) // 2] if dropped else body)
        return None


@contextlib.contextmanager
def web_server(folder, *, ranges=True, drops=lambda name, size: False, certificate=None):
    """`drops` says which answers to break off halfway. `sent` counts the bytes of ranges."""
    handler = functools.partial(_Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.ranges, server.drops = ranges, drops
        server.requests, server.sent = collections.Counter(), collections.Counter()
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=180, pause=0.02):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(pause)


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def running(*command, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), **quiet | options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def dask_scheduler(folder):
    """Gives its address, and a function that starts a worker in an empty folder of its own."""
    port, dask = free_port(), (sys.executable, "-m", "dask")
    common = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    address = f"tcp://127.0.0.1:{port}"
    with contextlib.ExitStack() as stack:
        stack.enter_context(running(*dask, "scheduler", "--port", port, *common))
        wait_until(lambda: listening(port))

        def worker(name, **options):
            (home := folder / name).mkdir()
            command = *dask, "worker", address, "--nthreads", 1, "--no-nanny", *common
            return stack.enter_context(
                running(*command, "--local-directory", home, cwd=home, **options)
            )

        yield address, worker


@contextlib.contextmanager
def _xrootd_program(program, folder, port, directives):
    """Run xrootd or cmsd on `folder`. They cannot bind to one address, so they admit only one."""
    common = [
        f"xrd.port {port}",
        "xrd.allow host localhost",
        "all.export /store r/o",
        "all.export /results",
        f"oss.localroot {folder}",
        f"all.adminpath {folder}",
        f"all.pidpath {folder}",
    ]
    config = folder / f"{program}.cfg"
    config.write_text("\n".join([*common, *directives, ""]))
    folder.chmod(0o777)
    user = ["-R", "nobody"] if os.geteuid() == 0 else []  # they refuse to run as root
    environment = os.environ | {"XRDNET_IDENTITY": "localhost"}
    with (
        (folder / f"{program}.log").open("a") as log,
        running(
            program, "-I", "v4", "-c", config, *user, cwd=folder, env=environment, stderr=log
        ) as process,
    ):
        yield process


@contextlib.contextmanager
def xrootd(folder, port, *directives):
    """Serve `folder/store` to read and `folder/results` to write, and give the process."""
    with _xrootd_program("xrootd", folder, port, directives) as process:
        wait_until(lambda: listening(port), 30)
        yield process


@contextlib.contextmanager
def xrootd_redirector(folder, server_folders):
    """Start a redirector, and a data server for each folder. Give its URL and their processes."""
    port, manager_port = free_port(), free_port()
    shared = [
        f"all.manager localhost:{manager_port}",
        "cms.allow host localhost",
        "cms.delay startup 1 lookup 1 qdl 1 suspend 1",
    ]
    manager = ["all.role manager", *shared]
    server = ["all.role server", *shared]
    folder.mkdir()
    with contextlib.ExitStack() as stack:
        stack.enter_context(_xrootd_program("cmsd", folder, manager_port, manager))
        wait_until(lambda: listening(manager_port), 30)
        stack.enter_context(xrootd(folder, port, *manager))
        servers = []
        for server_folder in server_folders:
            server_port = free_port()
            cmsd = stack.enter_context(_xrootd_program("cmsd", server_folder, server_port, server))
            data = stack.enter_context(xrootd(server_folder, server_port, *server))
            servers.append(types.SimpleNamespace(xrootd=data, cmsd=cmsd, port=server_port))
        log = folder / "cmsd.log"
        wait_until(lambda: log.read_text().count("Primary server") >= len(servers), 60)
        # A client that came sooner would be told to wait for ten seconds.
        wait_until(lambda: "Status changed to active" in log.read_text(), 60)
        yield types.SimpleNamespace(url=f"root://127.0.0.1:{port}/", servers=servers)


@contextlib.contextmanager
def s3_server(folder):
    """Run SeaweedFS with the bucket `results`, and give the environment that its clients need."""
    import s3fs

    environment = {
        "AWS_ACCESS_KEY_ID": "tester",
        "AWS_SECRET_ACCESS_KEY": "only-for-this-test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    key = {"accessKey": "tester", "secretKey": environment["AWS_SECRET_ACCESS_KEY"]}
    user = {"name": "tester", "credentials": [key], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    ports = {part: free_port() for part in ("master", "volume", "filer", "s3")}
    options = [
        f"-dir={folder}",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=100",
        "-master.electionTimeout=1s",
        "-volume.max=20",
        "-s3",
        "-s3.ip.bind=127.0.0.1",
        "-s3.port.iceberg=0",
        f"-s3.config={folder}/users.json",
        f"-s3.localSocket={folder}/s3.sock",
        f"-filer.localSocket={folder}/filer.sock",
    ]
    for part, port in ports.items():
        options += [f"-{part}.port={port}", f"-{part}.port.grpc={free_port()}"]
    environment["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{ports['s3']}"
    with running("weed", "server", *options, cwd=folder):
        wait_until(lambda: listening(ports["s3"]), 60)
        client = s3fs.S3FileSystem(
            key=key["accessKey"],
            secret=key["secretKey"],
            endpoint_url=environment["AWS_ENDPOINT_URL"],
            client_kwargs={"region_name": environment["AWS_DEFAULT_REGION"]},
        )
        client.mkdir("results")
        yield environment
