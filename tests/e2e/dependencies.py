"""The servers that replicas depend on, each started privately on loopback."""

import contextlib
import glob
import os
import secrets
import shutil
import subprocess
import tempfile
import xml.etree.ElementTree as xml
from pathlib import Path

from harness import ROOT, Client, environment, free_port, until


class Postgres:
    def __init__(self, fsync="off"):
        self.fsync = fsync
        programs = sorted(glob.glob("/usr/lib/postgresql/*/bin"))
        assert programs, "install Debian's postgresql package"
        self.programs = Path(programs[-1])
        self.port = free_port()
        self.password = secrets.token_hex()
        self.user = "postgres" if os.getuid() == 0 else None  # it refuses to run as root
        self.folder = Path(tempfile.mkdtemp(prefix="stemd-postgres-"))
        (self.folder / "password").write_text(self.password)
        if self.user:
            shutil.chown(self.folder, self.user)
        self.call("initdb", "-N", "-D", "data", "-Ustemd", "-Amd5", "--pwfile=password", "-EUTF8")
        self.control("start")

    def call(self, program, *arguments):
        command = [self.programs / program, *arguments]
        done = subprocess.run(command, cwd=self.folder, user=self.user, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def control(self, action, mode="fast"):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync={self.fsync}"
        self.call("pg_ctl", action, "-D", "data", "-l", "log", "-m", mode, "-o", options)

    def query(self, url, sql):
        return self.call("psql", "-XAtc", sql, url).split()

    def new_database(self):
        """The URL of an empty schema, which is much quicker to make than a database."""
        name = f"test_{secrets.token_hex(4)}"
        url = f"postgresql://stemd:{self.password}@127.0.0.1:{self.port}/postgres"
        self.query(url, f"CREATE SCHEMA {name}")
        return f"{url}?options=-csearch_path%3D{name}"

    def close(self):
        self.control("stop", "immediate")
        shutil.rmtree(self.folder)


class Bucket:
    """What a server needs to know of an S3 service."""

    def __init__(self):
        self.port = free_port()
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.access_key, self.secret_key = secrets.token_hex(8), secrets.token_urlsafe()
        self.env = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "no_proxy": "*",
        }


class SeaweedFS(Bucket):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.flags = [f"-s3.port={self.port}", f"-s3.port.grpc={free_port()}"] + [
            f"-{part}.{port}={free_port()}"
            for part in ("master", "volume", "filer")
            for port in ("port", "port.grpc")
        ]
        self.start()

    def start(self):
        fixed = (
            "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -s3"
            " -master.volumeSizeLimitMB=64 -volume.max=100 -volume.preStopSeconds=0"
            " -s3.port.iceberg=0"
        )
        with (self.folder / "log").open("ab") as log:
            command = ["weed", *fixed.split(), *self.flags]
            self.process = subprocess.Popen(
                command, cwd=self.folder, stdout=log, stderr=log, env=environment(**self.env)
            )
        # It takes tiny objects well before it is ready for others.
        until(lambda: self.curl("stems/ready", "-XPUT", "-d", "x" * 50000).returncode == 0, 120)

    def curl(self, path, *flags):
        signing = [
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
            "-u",
            f"{self.access_key}:{self.secret_key}",
        ]
        unsigned = ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
        command = ["curl", "-fsm10", "--noproxy", "*", *signing, *unsigned, *flags]
        return subprocess.run([*command, f"{self.endpoint}/{path}"], capture_output=True)

    def keys(self, prefix):
        listing = xml.fromstring(self.curl(f"stems/?list-type=2&prefix={prefix}").stdout)
        return [key.text for key in listing.iterfind(".//{*}Key")]

    def close(self):
        self.process.kill()
        self.process.wait()


class HAProxy(Client):
    """The shipped configuration, in front of the servers given."""

    def __init__(self, folder, replicas):
        super().__init__(f"http://127.0.0.1:{free_port()}")
        self.headers = replicas[0].headers
        env = {f"REPLICA_{n}": f"127.0.0.1:{r.port}" for n, r in enumerate(replicas, 1)}
        env["LISTEN"] = self.url.removeprefix("http://")
        self.log_path = folder / "haproxy.log"
        with self.log_path.open("wb") as log:
            command = ["/usr/sbin/haproxy", "-db", "-f", ROOT / "docker/haproxy.cfg"]
            self.process = subprocess.Popen(command, env=env, stdout=log, stderr=log)
        until(self.answers)

    def answers(self):
        assert self.process.poll() is None, self.log_path.read_text()
        with contextlib.suppress(OSError):
            return self.get("/readyz").ok

    def close(self):
        self.process.kill()
        self.process.wait()
