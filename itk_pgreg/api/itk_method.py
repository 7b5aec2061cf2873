"""`register` behind the interface of an ITK registration method."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from itk_pgreg.api.atlas import Atlas
from itk_pgreg.api.register import register
from itk_pgreg.compute.workers import Progress
from itk_pgreg.errors import Aborted, InputError

EVENTS = ("StartEvent", "IterationEvent", "ProgressEvent", "AbortEvent", "EndEvent", "AnyEvent")
STAGES = (
    "read", "pose", "start", "first fit", "network", "relearn", "final fit", "fine fit", "model", "transforms", "fit",
    "write",
)  # fmt: skip
"""In the order that they run. Each counts as an equal share of the progress."""


class GroupwiseRegistrationMethod:
    """Registers a set of images to their common mean. Images and transforms come back in the inputs' library.

    Examples
    --------
    >>> method = GroupwiseRegistrationMethod.New(Images=images)  # doctest: +SKIP
    >>> method.AddObserver(itk.ProgressEvent(), lambda: print(method.GetProgress()))  # doctest: +SKIP
    >>> method.Update()  # doctest: +SKIP
    >>> method.GetTransform(0)  # doctest: +SKIP
    """

    def __init__(self) -> None:
        self._images: Any = None
        self._options: dict[str, Any] = {}
        self._atlas: Atlas | None = None
        self._input_times: list[int] = []
        self._observers: dict[int, tuple[str, Callable[[], object]]] = {}
        self._tags = itertools.count()
        self._step, self._progress, self._abort = Progress("", 0, 1), 0.0, False

    @classmethod
    def New(cls, **inputs: Any) -> GroupwiseRegistrationMethod:
        """As in `itk`, the keyword ``Images=x`` calls ``SetImages(x)``."""
        method = cls()
        for name, value in inputs.items():
            getattr(method, f"Set{name}")(value)
        return method

    # Inputs

    def SetImages(self, images: Any) -> None:
        """Whatever `register` takes. An `itk` filter stands for its output."""
        self._images = images
        self.Modified()

    def SetInitialTransforms(self, transforms: Sequence[Any] | None) -> None:
        """A transform for each image, from the first image's space to its own. They replace the start."""
        self.SetOptions(initial_transforms=transforms)

    def SetNumberOfWorkUnits(self, threads: int) -> None:
        self.SetOptions(threads=threads)

    def SetOptions(self, **options: Any) -> None:
        """Any keywords of `register`, such as ``reference``, ``mask``, ``output`` or ``seed``."""
        if "observer" in options:
            raise InputError("observer is not an option here; use AddObserver")
        self._options.update(options)
        self.Modified()

    def Modified(self) -> None:
        """Make the next `Update` run again. It notices a change to an `itk` image without this."""
        self._atlas = None

    # Running

    def AddObserver(self, event: Any, callback: Callable[[], object]) -> int:
        """Call `callback`, without arguments, at an `itk` event or its name. Returns a tag for `RemoveObserver`."""
        name = event.GetEventName() if hasattr(event, "GetEventName") else event
        if name not in EVENTS:
            raise InputError(f"the event must be one of {', '.join(EVENTS)}, not {name!r}")
        self._observers[tag := next(self._tags)] = name, callback
        return tag

    def RemoveObserver(self, tag: int) -> None:
        self._observers.pop(tag, None)

    def AbortGenerateDataOn(self) -> None:
        """From an observer or another thread: make the running `Update` raise `Aborted` at its next step."""
        self._abort = True

    def Update(self) -> None:
        """Bring the inputs' pipelines up to date, then register unless nothing has changed."""
        if self._images is None:
            raise InputError("there are no images; call SetImages first")
        images, times = self._images, []
        if isinstance(images, list | tuple):
            images = [_pulled(image) for image in images]
            times = [image.GetMTime() for image in images if hasattr(image, "GetMTime")]
        if self._atlas is not None and times == self._input_times:
            return
        self._atlas, self._input_times = None, times
        self._step, self._progress, self._abort = Progress("", 0, 1), 0.0, False
        self._invoke("StartEvent")
        try:
            self._atlas = register(images, observer=self._observe, **self._options)
        except Aborted:
            self._invoke("AbortEvent")
            raise
        self._advance(1.0)
        self._invoke("EndEvent")

    def _observe(self, step: Progress) -> None:
        before, self._step = self._step, step
        if step.done and step != before:
            self._invoke("IterationEvent")
        if step.stage in STAGES:
            self._advance((STAGES.index(step.stage) + step.done / step.total) / len(STAGES))
        if self._abort:
            raise Aborted(f"the registration was aborted in the stage '{step.stage}'")

    def _advance(self, progress: float) -> None:
        if progress > self._progress:
            self._progress = progress
            self._invoke("ProgressEvent")

    def _invoke(self, event: str) -> None:
        for name, callback in list(self._observers.values()):
            if name in (event, "AnyEvent"):
                callback()

    def GetProgress(self) -> float:
        """From 0 to 1 over the whole of `Update`."""
        return self._progress

    def GetCurrentStage(self) -> str:
        return self._step.stage

    def GetCurrentIteration(self) -> int:
        """The steps done in the current stage. A step is one pass over one image."""
        return self._step.done

    # Results

    def GetAtlas(self) -> Atlas:
        """The whole result, to mark, save or give to an `AtlasResampleImageFilter`."""
        if self._atlas is None:
            raise InputError("there is no result for the present inputs; call Update first")
        return self._atlas

    def GetMeanImage(self) -> Any:
        return self.GetAtlas().mean_image()

    def GetTransform(self, image: int) -> Any:
        """From the mean image's points to an input's: the transform that resamples that input onto the mean."""
        return self.GetAtlas().atlas_to_image(image)

    def GetInverseTransform(self, image: int) -> Any:
        return self.GetAtlas().image_to_atlas(image)

    def GetInitialTransform(self, image: int) -> Any:
        """The start of the dense stage, in the direction of `GetTransform`, as an `itk` thin-plate spline."""
        return self.GetAtlas().initial_transform(image)

    def GetStatus(self, image: int) -> str:
        """The verdict on an input, as in ``images.csv``."""
        return self.GetAtlas().row(image).status


def _pulled(item: Any) -> Any:
    """The up-to-date image of an `itk` filter, or of one's output. Anything else as it is."""
    image = item.GetOutput() if hasattr(item, "GetOutput") else item
    if hasattr(image, "GetSource") and (source := image.GetSource()) is not None:
        source.UpdateLargestPossibleRegion()
    return image
