"""A small pipeline, driven through the command line as an operator would."""

SCHEMA = [
    "CREATE TABLE orders (id int PRIMARY KEY, qty int)",
    "CREATE TABLE notes (id int PRIMARY KEY, body varchar(20))",
    "INSERT INTO orders VALUES " + ", ".join(f"({n}, {n})" for n in range(1, 301)),
    "INSERT INTO notes VALUES (1, 'a'), (2, 'b'), (3, 'c')",
]
SKIPPED = "Scheduled key repair skipped"
NOT_COMPLETED = "Scheduled key repair not completed"
UNVERIFIED = "The previous scheduled repair has not reported verified completion."


class Shop:
    def __init__(self, cli, travel, source, *targets, schema=SCHEMA):
        self.cli, self.travel = cli, travel
        self.source, self.targets, self.target = source, targets, targets[0]
        for db in (source, *targets) if schema else ():
            db.run(*schema)

    def create(self, *options, urls=None):
        source, *targets = urls or [db.url for db in (self.source, *self.targets)]
        named = [f"--target=t{number}={url}" for number, url in enumerate(targets, 1)]
        self.do("create", "--source", source, *named, *options)
        return self

    def attempt(self, command, *options):
        return self.cli("pipeline", command, "shop", *options)

    def do(self, command, *options, code=0):
        ran = self.attempt(command, *options, "--json")
        assert ran.code == code, ran.out + ran.err
        return ran.json

    def repair_all(self, keys=10, *options):
        return self.do(
            "compare-schedule", "--every", 15, "--repair", "all-selected", "--max-keys", keys, *options
        )

    def repair_one(self, table="orders", keys=10):
        policy = ("--repair", "one-table", "--repair-table", table, "--max-keys", keys)
        return self.do("compare-schedule", "--every", 15, *policy)

    def work(self):
        """Let a worker do what is due, and return the newest run."""
        ran = self.cli("work", "--once")
        assert (ran.code, ran.err) == (0, "")
        return next(iter(self.do("runs")), None)

    def next_run(self):
        self.travel(minutes=15)
        return self.work()

    def damage(self, keys, target=None):
        (target or self.target).run(f"UPDATE orders SET qty = -id WHERE id <= {keys}")

    def damaged(self, target=None):
        return (target or self.target).value("SELECT count(*) FROM orders WHERE qty < 0")

    def alerts(self):
        """The open ones' details, by title."""
        found = {}
        for alert in self.cli("alerts", "list", "--open", "--json").json:
            found[alert["title"]] = found.get(alert["title"], "") + alert["detail"]
        return found

    def phases(self):
        return {(each["target"], each["table"]): each["phase"] for each in self.do("show")["tables"]}


def states(run):
    return [repair["state"] for repair in run["repairs"]]


def written(repair):
    return repair["inserted"] + repair["updated"] + repair["deleted"]
