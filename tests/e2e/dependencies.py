"""The servers that replicas depend on, each started privately on loopback."""

import contextlib
import glob
import os
import re
import secrets
import shutil
import signal
import subprocess
import tempfile
import xml.etree.ElementTree as xml
from pathlib import Path

from harness import ROOT, Client, children_of, environment, free_port, until


class Postgres:
    def __init__(self, fsync="off"):
        self.fsync = fsync
        programs = sorted(glob.glob("/usr/lib/postgresql/*/bin"))
        assert programs, "install Debian's postgresql package"
        self.programs = Path(programs[-1])
        self.port = free_port()
        self.password = secrets.token_hex()
        self.url = f"postgresql://stemd:{self.password}@127.0.0.1:{self.port}/postgres"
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
        self.query(self.url, f"CREATE SCHEMA {name}")
        return f"{self.url}?options=-csearch_path%3D{name}"

    @contextlib.contextmanager
    def read_only(self):
        """As in a failover: connections break, and those made meanwhile stay read-only for good."""
        self.query(self.url, "ALTER ROLE stemd SET default_transaction_read_only = on")
        others = "FROM pg_stat_activity WHERE application_name = 'stemd'"
        self.query(self.url, f"SELECT pg_terminate_backend(pid) {others}")
        try:
            yield
        finally:
            self.query(self.url, "BEGIN READ WRITE; ALTER ROLE stemd RESET ALL; COMMIT")

    @contextlib.contextmanager
    def frozen(self):
        postmaster = int((self.folder / "data/postmaster.pid").read_text().split()[0])

        def signal_all(number):
            os.kill(postmaster, number)
            for pid in children_of(postmaster):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)

        signal_all(signal.SIGSTOP)
        try:
            yield
        finally:
            signal_all(signal.SIGCONT)

    def close(self):
        self.control("stop", "immediate")
        shutil.rmtree(self.folder)


class PgBouncer:
    """In transaction mode, before a new database."""

    def __init__(self, postgres):
        name, port = f"pooled_{secrets.token_hex(4)}", free_port()
        postgres.query(postgres.url, f"CREATE DATABASE {name}")
        (postgres.folder / f"{name}.users").write_text(f'"stemd" "{postgres.password}"\n')
        (postgres.folder / f"{name}.ini").write_text(
            f"[databases]\n{name} = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"pool_mode = transaction\ndefault_pool_size = 3\nauth_file = {name}.users\n"
            "auth_type = scram-sha-256\n"
        )
        self.url = f"postgresql://stemd:{postgres.password}@127.0.0.1:{port}/{name}"
        command = ["/usr/sbin/pgbouncer", "-q", f"{name}.ini"]
        self.process = subprocess.Popen(command, cwd=postgres.folder, user=postgres.user)

    def close(self):
        self.process.kill()
        self.process.wait()


class SmallDisk:
    """A file system in memory, seen only by programs that are started with `settings`."""

    UNSHARE = ["unshare", "--map-root-user", "--mount"]

    @classmethod
    def is_possible(cls):
        return (
            subprocess.run([*cls.UNSHARE, "mount", "-t", "tmpfs", "none", "/tmp"]).returncode == 0
        )

    def __init__(self, folder, megabytes):
        self.folder = folder
        hold = f'mount -t tmpfs -o size={megabytes}m none "{folder}" && echo && exec cat'
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.holder = subprocess.Popen([*self.UNSHARE, "sh", "-c", hold], **pipes)
        assert self.holder.stdout.readline()
        self.enter = ["nsenter", f"-t{self.holder.pid}", "-U", "-m", "--preserve-credentials"]
        # More than a server can free by stopping its work, so that a full disk stays too full.
        self.settings = {"prefix": self.enter, "data_dir": folder, "min_free_mb": 16}

    @contextlib.contextmanager
    def full(self):
        filler = Path(f"/proc/{self.holder.pid}/root{self.folder}/filler")
        with filler.open("wb", buffering=0) as file, contextlib.suppress(OSError):
            while file.write(bytes(1 << 16)):
                pass
        yield
        filler.unlink()

    @contextlib.contextmanager
    def read_only(self):
        subprocess.run([*self.enter, "mount", "-Bro", "ro", self.folder, self.folder], check=True)
        yield
        subprocess.run([*self.enter, "umount", "--lazy", self.folder], check=True)

    def close(self):
        self.holder.communicate()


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


class Proxy(Client):
    def start(self, command, log_path, env=None):
        self.log_path = log_path
        with log_path.open("ab") as log:
            self.process = subprocess.Popen(command, env=env, stdout=log, stderr=log)
        until(self.answers)

    def answers(self):
        assert self.process.poll() is None, self.log_path.read_text()
        with contextlib.suppress(OSError):
            return self.get("/readyz").ok

    def close(self):
        self.process.kill()
        self.process.wait()


class HAProxy(Proxy):
    """The shipped configuration, in front of the servers given."""

    def __init__(self, folder, replicas):
        super().__init__(f"http://127.0.0.1:{free_port()}")
        self.headers = replicas[0].headers
        env = {f"REPLICA_{n}": f"127.0.0.1:{r.port}" for n, r in enumerate(replicas, 1)}
        env["LISTEN"] = self.url.removeprefix("http://")
        command = ["/usr/sbin/haproxy", "-db", "-f", ROOT / "docker/haproxy.cfg"]
        self.start(command, folder / "haproxy.log", env)


class Nginx(Proxy):
    """Serves `server` under /stemd/: by the shipped configuration, or by a bare proxy_pass."""

    def __init__(self, folder, server, port, shipped, read_timeout=60):
        super().__init__(f"http://127.0.0.1:{port}/stemd")
        self.headers = server.headers
        site = f"server {{ listen 80; location / {{ proxy_pass {server.url}/; }} }}"
        if shipped:
            site = (ROOT / "docker/nginx.conf").read_text()
            site = re.sub(r"server replica\d:8080", f"server 127.0.0.1:{server.port}", site)
            site = site.replace("/var/log/nginx/", f"{folder}/")
        site = site.replace("listen 80;", f"listen 127.0.0.1:{port};")
        site = site.replace("location / {", "location /stemd/ {")
        site = re.sub(r"proxy_read_timeout \w+;", "", site)
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (folder / "nginx.conf").write_text(
            "daemon off; master_process off; pid nginx.pid; events {}\n"
            f"http {{ access_log off; proxy_read_timeout {read_timeout}s;\n"
            + "".join(f"{kind}_temp_path {kind};\n" for kind in kinds)
            + f"{site}}}"
        )
        command = ["/usr/sbin/nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf"]
        self.start(command, folder / "nginx.log")
