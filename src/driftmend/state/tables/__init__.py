"""The state's tables, one module an area. A change here needs a revision in `state/migrations`."""

import importlib
import pkgutil

import sqlalchemy as sa

from driftmend.state.columns import metadata


def declared_schema() -> sa.MetaData:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return metadata
