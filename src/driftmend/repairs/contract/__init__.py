"""Repairs of contract faults: admission, planning, applying and, apart from them, verification."""
