"""What the fit estimate says of one model, as `plan --json` and `fit --json` print it."""

from typing import TypedDict

from ...module_utils.contract.words import Word


class Verdict(Word):
    FITS = "fits"
    TIGHT = "tight"
    NO = "no"
    UNKNOWN = "unknown"


class Budget(TypedDict, total=False):
    """Empty until the model is reviewed. With no GPU to judge by, it has only `verdict` and `why`."""

    verdict: Verdict
    why: str
    fix: str
    memory_gib: float
    parts_gib: dict[str, float]
    # Lowest, central and highest.
    kv_gib: list[float] | None
    longest_context: int | None
    full_requests: float | None
    ceiling_tok_s: int | None
