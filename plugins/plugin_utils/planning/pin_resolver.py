"""The process that pin_process starts: questions on standard input, and answers on standard output."""

import contextlib
import json
import sys
from pathlib import Path
from typing import cast

from ..engines.base import Source
from ..findings import BadInput
from .model_pins import pin_model
from .pin_process import Answer, PinKind, Question
from .pins import pin_image
from .plans import HostPlan
from .references import Image
from .schema import Settings


def _answer(question: Question, folder: Path) -> Answer:
    answer, settings = Answer(pin={}, error="", warnings=[]), Settings.model_validate(question["settings"])
    try:
        if question["kind"] == PinKind.IMAGES:
            platforms = pin_image(Image(**question["subject"]), settings, folder)
            answer["pin"] = {architecture: pin.model_dump() for architecture, pin in platforms.items()}
        else:
            host = HostPlan(name="", settings=settings, hardware="", assumed=True)
            answer["pin"] = pin_model(Source(**question["subject"]), host, answer["warnings"].append).model_dump()
    except BadInput as error:
        answer["error"] = str(error)
    return answer


def main() -> None:
    questions, folder = cast(list[Question], json.load(sys.stdin)), Path(sys.argv[2])
    with contextlib.redirect_stdout(sys.stderr):  # whatever a client library prints is no answer
        answers = [_answer(question, folder) for question in questions]
    json.dump(answers, sys.stdout)
