"""The kinds of value that users write, and the ways of writing each."""

import datetime
import re
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator

from ..findings import BadInput
from ..reading import parse_json


class Vaulted(str):
    """Text that came out of Ansible Vault."""


class LeftEmpty(str):
    """The value of a key with nothing after its colon. It counts as null, but may be an oversight."""


LEFT_EMPTY = LeftEmpty()
# The sections of an entry in which null removes what a lower layer set.
REMOVABLE = ("args", "env")
# What `sparkfleet import` writes where it cannot know a value.
PLACEHOLDER = "CHANGE-ME"


def has_placeholder(value: object) -> bool:
    if isinstance(value, dict):
        return any(map(has_placeholder, [*value, *value.values()]))
    if isinstance(value, list):
        return any(map(has_placeholder, value))
    return isinstance(value, str) and PLACEHOLDER in value


def unpacked(value: Any) -> Any:
    """Parse a mapping or a list that is JSON text, as an INI file or -e gives it."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return parse_json(value)
        except BadInput as error:
            raise ValueError(str(error)) from None
    return value


def as_mapping(value: Any) -> Any:
    value = unpacked({} if value is None else value)
    return {str(key): item for key, item in value.items()} if isinstance(value, dict) else value


def as_section(value: Any) -> Any:
    value = as_mapping(value)
    return {key.replace("-", "_"): item for key, item in value.items()} if isinstance(value, dict) else value


def as_list(value: Any) -> Any:
    value = unpacked(value)
    if isinstance(value, str):
        return [word.strip() for word in value.split(",") if word.strip()]
    return [value] if isinstance(value, int) else value


def _line(value: Any) -> str:
    if not isinstance(value, str | int | float):
        raise ValueError("must be text or a number.")
    text = value if isinstance(value, str) else str(value).lower()
    if re.search(r"[\0\r\n]", text):
        raise ValueError("must be a single line.")
    return text


def _not_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false.")
    return value


def shaped(pattern: str, fix: str) -> Any:
    def check(value: Any) -> str:
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise ValueError(fix)
        if not re.fullmatch(pattern, text := str(value).strip()):
            raise ValueError(fix)
        return text

    return PlainValidator(check, json_schema_input_type=str)


def _day(value: Any) -> str:
    try:
        return datetime.date.fromisoformat(str(value).strip()).isoformat()
    except ValueError:
        raise ValueError("must be a date such as 2027-03-31.") from None


T = TypeVar("T")
Day = Annotated[str, PlainValidator(_day, json_schema_input_type=str)]
Map = Annotated[dict[str, T], BeforeValidator(as_mapping)]
Many = Annotated[list[T], BeforeValidator(as_list)]
Part = Annotated[T, BeforeValidator(as_section)]
Lower = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Line = Annotated[str, PlainValidator(_line, json_schema_input_type=str)]
Whole = Annotated[int, BeforeValidator(_not_bool)]
Seconds = Annotated[float, BeforeValidator(_not_bool), Field(ge=0, le=86400)]
NAME_PATTERN = r"[A-Za-z0-9][\w.:/@+-]{0,127}"
NAME_RULE = "must start with a letter or digit, and have at most 128 letters, digits and . _ - : / @ +"
Name = Annotated[str, shaped(NAME_PATTERN, NAME_RULE)]
Word = Annotated[str, shaped(r"[^\s\0]+", "must be one word of text.")]
Token = Annotated[str, shaped(r"[!-~]*", "must be printable ASCII with no spaces.")]
Folder = Annotated[str, shaped(r"/[^\0\n]+", "must be an absolute path on the host; ~ and $HOME are not expanded.")]
Url = Annotated[
    str,
    shaped(r"https?://[\w.:\[\]-]+(/[\w./~%+$()-]*)?", "must be an http:// or https:// URL with no login in it."),
    AfterValidator(lambda url: url.rstrip("/")),
]
Address = Annotated[str, shaped(r"[A-Za-z0-9][A-Za-z0-9_.-]*|[0-9A-Fa-f:]+", "must be a host's name or IP address.")]
Secret = Annotated[str, shaped(r"[!-~]+", "must be printable ASCII with no spaces, and not empty.")]
Gpu = Annotated[str, shaped(r"all|\d+|GPU-[0-9a-f-]+", "must be all, a GPU's number or its UUID.")]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True, protected_namespaces=(), allow_inf_nan=False)
