import sqlalchemy as sa

from driftmend.state.columns import metadata, required

# When each recent visitor of a public page has their whole allowance again, in microseconds since 1970.
visitor_rates = sa.Table(
    "visitor_rates",
    metadata,
    required("visitor_hash", sa.BigInteger, primary_key=True, autoincrement=False),
    required("rested_at", sa.BigInteger),
)
