"""Real, temporary PostgreSQL and RabbitMQ servers. Everything that they listen on is on loopback."""

import contextlib
import glob
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

USER, PASSWORD = "shop", "pw-8f3k2-of-the-shop"


def free_ports(count):
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def find(*patterns):
    """The first program that exists, by path or on PATH. Skips the test if none does."""
    for pattern in patterns:
        if found := max(glob.glob(pattern), default=None) if "/" in pattern else shutil.which(pattern):
            return found
    return pytest.skip(f"{patterns[-1]} is not installed")


class Program:
    """As a context manager it starts, waits until it answers, and cleans up after itself."""

    stop_signal = signal.SIGKILL

    def __enter__(self):
        self.folder, self._processes = Path(tempfile.mkdtemp(prefix="reach-test-")), []
        try:
            self._start()
            self._wait_for(self._answer)
        except BaseException:
            self.__exit__()
            raise
        return self

    def _spawn(self, command, **options):
        with open(self.folder / "log", "ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process = subprocess.Popen(command, cwd=self.folder, start_new_session=True, **streams, **options)
        self._processes.append(process)

    def _wait_for(self, answer):
        deadline = time.monotonic() + 100
        while True:
            try:
                return answer()
            except Exception as error:
                is_alive = all(process.poll() is None for process in self._processes)
                assert is_alive and time.monotonic() < deadline, (
                    f"{error}\n{(self.folder / 'log').read_text()}"
                )
                time.sleep(0.1)

    def __exit__(self, *exception):
        for process in reversed(self._processes):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, self.stop_signal)
            process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)


class Postgres(Program):
    stop_signal = signal.SIGQUIT  # Unlike a kill, it frees the shared memory.

    def _start(self):
        programs = Path(find("/usr/lib/postgresql/*/bin/initdb", "initdb")).resolve().parent
        (self.port,) = free_ports(1)
        self.url = f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        (self.folder / "password").write_text(PASSWORD)
        owner = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            owner = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self.folder, self.folder / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        setup = f"-D data -U {USER} --pwfile=password -A scram-sha-256 -E UTF8 --no-locale --no-sync"
        subprocess.run(
            [programs / "initdb", *setup.split()], cwd=self.folder, check=True, capture_output=True, **owner
        )
        settings = f"-D data -h 127.0.0.1 -p {self.port} -F -c unix_socket_directories= -c timezone=UTC"
        self._spawn([programs / "postgres", *settings.split()], **owner)

    def _answer(self):
        self.run("SELECT 1")

    def connect(self):
        import psycopg

        return psycopg.connect(self.url, autocommit=True)

    def run(self, statements):
        with self.connect() as connection:
            cursor = connection.execute(statements)
            return cursor.fetchall() if cursor.description else None


class RabbitMQ(Program):
    """Also listens with TLS on `tls_port`, as `localhost`, with a certificate that `ca_file` vouches for."""

    def _start(self):
        import trustme

        # Debian's script on PATH runs only as root, and then on the system's own data.
        server, epmd = find("/usr/lib/rabbitmq/bin/rabbitmq-server", "rabbitmq-server"), find("epmd")
        self.port, self.tls_port, epmd_port, node_port = self.ports = free_ports(4)
        self.url, folder = f"amqp://{USER}:{PASSWORD}@127.0.0.1:{self.port}/", self.folder
        authority, self.ca_file = trustme.CA(), str(folder / "ca.pem")
        authority.cert_pem.write_to_path(self.ca_file)
        authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
        (folder / "plugins").write_text("[].")
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = 127.0.0.1:{self.port}\nlisteners.ssl.1 = 127.0.0.1:{self.tls_port}\n"
            f"ssl_options.certfile = {folder}/server.pem\nssl_options.keyfile = {folder}/server.pem\n"
            f"default_user = {USER}\ndefault_pass = {PASSWORD}\ndisk_free_limit.absolute = 1MB\n"
        )
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            "ERL_EPMD_PORT": str(epmd_port),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            # For every Erlang node that it starts, the short-lived helpers too.
            "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} +S 1 +sbwt none +sbwtdio none",
            "RABBITMQ_NODENAME": f"test{self.port}@localhost",
            "RABBITMQ_DIST_PORT": str(node_port),
            "RABBITMQ_CONF_ENV_FILE": str(folder / "none"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(folder / "none.config"),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder),
            "RABBITMQ_LOGS": "-",
        }
        self._spawn([epmd, "-address", "127.0.0.1", "-port", str(epmd_port)], env=environment)
        self._wait_for(lambda: socket.create_connection(("127.0.0.1", epmd_port)).close())
        self._spawn([server], env=environment)

    def _answer(self):
        self.connect().close()

    def connect(self):
        import amqp

        connection = amqp.Connection(f"127.0.0.1:{self.port}", USER, PASSWORD, confirm_publish=True)
        connection.connect()
        return connection
