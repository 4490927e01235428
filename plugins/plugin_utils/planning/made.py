"""The pins of images that the fleet makes itself, with `image_from` or `patches`.

Until a host has made one, a stand-in takes its pin's place, so that the rest of the plan can be made as usual.
"""

from ...module_utils.contract.release import Image
from ..kit import short_hash
from .lockfile import ImagePin, Lock
from .model import ModelPlan
from .plans import FleetPlan

# No true digest starts so.
_STAND_IN = f"sha256:{'0' * 24}"


def is_stand_in(digest: str) -> bool:
    return digest.startswith(_STAND_IN)


def _stand_in(key: str, architecture: str, made_of: str, like: ImagePin | None) -> ImagePin:
    digest = _STAND_IN + short_hash([key, architecture, made_of], 40)
    return ImagePin(digest=digest, size=like.size if like else 0, cuda=like.cuda if like else "", made_of=made_of)


def _ingredients(model: ModelPlan, base: ImagePin, lock: Lock) -> str:
    """Hash what a patched image is made of, beyond what its key says. A patch can read the weights."""
    weights = lock.models.get(model.pin_key)
    return short_hash([base.digest, weights.commit if weights else ""], 16)


def lacking(model: ModelPlan, architecture: str, lock: Lock) -> list[str]:
    """Name those of a model's images that have yet to be made, or were made of something else."""
    base = lock.images.get(model.base_key, {}).get(architecture)
    found = [model.base_key] if model.image_from and model.base_key not in lock.images else []
    if model.patches:
        pin = lock.images.get(model.image_key, {}).get(architecture)
        if not (base and pin and pin.made_of == _ingredients(model, base, lock)):
            found.append(model.image_key)
    return found


def await_base(model: ModelPlan, architecture: str, lock: Lock) -> None:
    """Have the image that `image_from` names taken from that host, whose architecture this is."""
    earlier = lock.images.get(model.base_key, {}).get(architecture)
    lock.images[model.base_key] = {architecture: _stand_in(model.base_key, architecture, "a host's image", earlier)}


def await_patched(model: ModelPlan, architecture: str, lock: Lock) -> None:
    """Have the model's patches run, if its base is built for this architecture."""
    if base := lock.images.get(model.base_key, {}).get(architecture):
        pin = _stand_in(model.image_key, architecture, _ingredients(model, base, lock), base)
        lock.images.setdefault(model.image_key, {})[architecture] = pin


def without_stand_ins(lock: Lock, stored: Lock) -> Lock:
    """Return a lock that is fit to be saved: where a stand-in is, it has the `stored` pin or none."""
    images = {}
    for key, pins in lock.images.items():
        true = {name: pin for name, pin in pins.items() if not is_stand_in(pin.digest)}
        if true == pins:
            images[key] = pins
        elif kept := stored.images.get(key, {}) | true:
            images[key] = kept
    return lock.model_copy(update={"images": images})


def pin_of(image: Image) -> ImagePin:
    fields = {"size": image["size"], "created": image["created"], "cuda": image["cuda"]}
    return ImagePin.model_validate({"digest": image["digest"], "made_of": image.get("made_of"), **fields})


def image_of(key: str, pin: ImagePin) -> Image:
    image = Image(name=key, digest=pin.digest, size=pin.size, created=pin.created, cuda=pin.cuda)
    if pin.made_of:
        image["made_of"] = pin.made_of
    return image


def follow_bases(plan: FleetPlan, stored: Lock) -> None:
    """Bring the patched images' stand-ins up to bases that have just been pinned. A `stored` pin may still hold."""
    for model in [model for host in plan.hosts.values() for model in host.models.values() if model.patches]:
        for architecture, pin in list(plan.lock.images.get(model.image_key, {}).items()):
            if is_stand_in(pin.digest) and lacking(model, architecture, plan.lock):
                await_patched(model, architecture, plan.lock)
                earlier = stored.images.get(model.image_key, {}).get(architecture)
                if earlier and earlier.made_of == plan.lock.images[model.image_key][architecture].made_of:
                    plan.lock.images[model.image_key][architecture] = earlier
