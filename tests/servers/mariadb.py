import signal

from tests.servers.databases import Db
from tests.servers.process import Server, program

PASSWORD = "maria-s3cret"
QUICK = {"innodb_flush_log_at_trx_commit": 0, "innodb_doublewrite": 0, "innodb_log_file_size": "16M"}


class MariaDB(Server):
    """A MariaDB server with a row binlog and strict GTIDs. `durable` keeps InnoDB's own defaults."""

    # As abrupt as a crash, so only what was flushed survives a restart.
    stop_signal = signal.SIGKILL

    def __init__(self, durable=False, **settings):
        super().__init__()
        storage = {"datadir": self.folder / "data", "tmpdir": self.folder, **({} if durable else QUICK)}
        self.settings = {
            **storage,
            "bind_address": "127.0.0.1",
            "port": self.port,
            "socket": self.folder / "socket",
            "skip_name_resolve": 1,
            "server_id": self.port,
            "log_bin": "binlog",
            "relay_log": "relay",
            "binlog_format": "ROW",
            "binlog_row_metadata": "FULL",
            "gtid_strict_mode": 1,
            "character_set_server": "utf8mb4",
            "init_file": self.folder / "init.sql",
            **settings,
        }
        self.admin = Db("mysql", f"mysql://admin:{PASSWORD}@127.0.0.1:{self.port}/")
        (self.folder / "init.sql").write_text(
            "SET sql_log_bin = 0;\n"
            f"CREATE USER IF NOT EXISTS admin IDENTIFIED BY '{PASSWORD}';\n"
            "GRANT ALL ON *.* TO admin WITH GRANT OPTION;\n"
        )
        self.run(program("mariadb-install-db"), "--no-defaults", "--skip-test-db", *_flags(storage))

    def command(self):
        return [program("mariadbd"), "--no-defaults", *_flags(self.settings)]

    def ping(self):
        self.admin.run("SELECT 1")

    def database(self, options=""):
        return self.admin.create_sibling(options)


def _flags(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
