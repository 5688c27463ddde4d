"""A pipeline with built-in replication, driven through the command line."""

from tests.pipelines.shop import Shop

CAPTURES = [
    ("postgres", "log"),
    ("postgres", "trigger"),
    ("mysql", "log"),
    ("mysql", "trigger"),
    ("sqlite", "trigger"),
]
DEBT = "Replication has apply debt"
STOPPED = "Replication of a table has stopped"
NEEDS_RESYNC = "Table needs a resync"
FAILING = "Replication is failing"


class Flow(Shop):
    """Only the source gets the schema: the first copy creates the targets' tables."""

    def __init__(self, cli, travel, capture, source, *targets, schema):
        super().__init__(cli, travel, source, *targets, schema=None)
        self.capture = capture
        if schema:
            source.run(*schema)

    def start(self, *options, urls=None):
        self.create("--capture", self.capture, *options, urls=urls)
        self.apply()
        return self

    def refusal(self, *options, urls=None):
        source, target = urls or (self.source.url, self.target.url)
        ran = self.attempt(
            "create", "--source", source, f"--target=t1={target}", "--capture", self.capture, *options
        )
        assert ran.code == 2, ran.out + ran.err
        return ran.err

    def apply(self):
        ran = self.cli("work", "--once")
        assert (ran.code, ran.err) == (0, "")

    def change(self, *statements):
        self.source.run(*statements)
        self.apply()

    def table(self, name="orders", target="t1"):
        return next(
            each for each in self.do("show")["tables"] if (each["table"], each["target"]) == (name, target)
        )

    def assert_equal(self, *options):
        """By the one-off compare, which knows nothing of the stream."""
        for target in self.targets:
            ran = self.cli("compare", self.source.url, target.url, "--json", *options)
            assert ran.code == 0, (
                ran.err,
                [t for t in ran.json["tables"] if t["verdict"] != "match"],
                self.alerts(),
            )

    def assert_following(self, *options):
        self.assert_equal(*options)
        assert set(self.phases().values()) == {"streaming"}
        assert not self.alerts()
