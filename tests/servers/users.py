"""Users with no more privileges than a test names."""

import uuid

PASSWORD = "user-s3cret"
READ = "SELECT"
WRITE = "SELECT, INSERT, UPDATE, DELETE"


def add_user(db, privileges=READ, *grants):
    """The database's URL for a new user with `privileges` on the tables that it has now.

    Each of `grants` is what stands between GRANT and TO, such as "SLAVE MONITOR ON *.*".
    """
    name = f"u_{uuid.uuid4().hex[:12]}"
    if db.engine == "postgres":
        create, tables = [f"CREATE USER {name} PASSWORD '{PASSWORD}'"], "ALL TABLES IN SCHEMA public"
    else:
        create = ["SET sql_log_bin = 0", f"CREATE USER {name} IDENTIFIED BY '{PASSWORD}'"]
        tables = f"{db.name}.*"
    everything = [f"{privileges} ON {tables}", *grants] if privileges else grants
    db.run(*create, *(f"GRANT {each} TO {name}" for each in everything))
    return db.url_with(user=name, password=PASSWORD)
