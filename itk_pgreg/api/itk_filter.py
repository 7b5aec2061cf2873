"""A filter for `itk` pipelines that brings any image into the frame of an atlas."""

from typing import Any

import itk

from itk_pgreg.api.atlas import Atlas
from itk_pgreg.errors import InputError


class AtlasResampleImageFilter:
    """Fits its input to an atlas, and resamples it onto the atlas's grid with its pixel type unchanged.

    Like any `itk` filter, it must stay referenced for as long as its output is pulled.

    Examples
    --------
    >>> resampler = AtlasResampleImageFilter.New(Atlas=atlas, Input=reader.GetOutput())  # doctest: +SKIP
    >>> smooth = itk.median_image_filter(resampler.GetOutput())  # doctest: +SKIP
    """

    def __init__(self) -> None:
        self._atlas: Atlas | None = None
        self._filter: Any = None  # an itk.PyImageFilter, which cannot be subclassed
        self._result: Atlas | None = None
        self._error: Exception | None = None

    @classmethod
    def New(cls, **inputs: Any) -> AtlasResampleImageFilter:
        """As in `itk`, the keyword ``Atlas=x`` calls ``SetAtlas(x)``."""
        resampler = cls()
        for name, value in inputs.items():
            getattr(resampler, f"Set{name}")(value)
        return resampler

    def SetAtlas(self, atlas: Atlas) -> None:
        self._atlas = atlas
        if self._filter is not None:
            self._filter.Modified()

    def SetInput(self, image: Any) -> None:
        """A scalar `itk` image, or a filter that makes one. The first input fixes the image type."""
        image = image.GetOutput() if hasattr(image, "GetOutput") else image
        kind = type(image)
        if (kind, kind) not in itk.PyImageFilter.keys():  # noqa: SIM118 (a template is no dict)
            raise InputError(f"the input is a {kind.__name__}; give a scalar itk image, such as one of itk.F")
        if self._filter is None:
            self._filter = itk.PyImageFilter[kind, kind].New()
            self._filter._SetSelf(self._filter)  # without it, an update from downstream crashes the process
            self._filter.SetPyGenerateOutputInformation(self._describe_output)
            self._filter.SetPyGenerateInputRequestedRegion(_request_whole_input)
            self._filter.SetPyEnlargeOutputRequestedRegion(_request_whole_output)
            self._filter.SetPyGenerateData(self._generate)
        elif kind is not type(self.GetOutput()):
            raise InputError(f"the input is a {kind.__name__}, and the first was a {type(self.GetOutput()).__name__}")
        self._filter.SetInput(image)

    def GetOutput(self) -> Any:
        if self._filter is None:
            raise InputError("there is no input; call SetInput first")
        return self._filter.GetOutput()

    def Update(self) -> None:
        """Raises `InputError` if the input does not match the atlas. Downstream, that is a `RuntimeError`."""
        self._error = None
        self._checked_atlas()
        try:
            self._filter.UpdateLargestPossibleRegion()
        except RuntimeError as error:
            raise self._error or error from None

    def GetResult(self) -> Atlas:
        """The last input's fit, with the atlas's landmarks on it as ``landmarks(0)``."""
        if self._result is None:
            raise InputError("nothing has been fitted; call Update first")
        return self._result

    def GetTransform(self) -> Any:
        """From the atlas's points to the last input's."""
        return self.GetResult().atlas_to_image(0)

    def GetStatus(self) -> str:
        """``ok``, ``doubtful`` or ``failed``."""
        return self.GetResult().row(0).status

    def _checked_atlas(self) -> Atlas:
        if self._atlas is None:
            raise InputError("there is no atlas; call SetAtlas first")
        if (dimension := self.GetOutput().GetImageDimension()) != len(self._atlas.model.frame):
            raise InputError(f"the input is {dimension}D, and the atlas is {len(self._atlas.model.frame)}D")
        return self._atlas

    def _describe_output(self, process: Any) -> None:
        process.GetOutput().CopyInformation(self._checked_atlas().mean_image("itk"))

    def _generate(self, process: Any) -> None:
        image, output, self._result = process.GetInput(), process.GetOutput(), None
        try:
            self._result = self._checked_atlas().label([image])
            if self.GetStatus() == "failed":
                raise InputError(f"the input {self._result.row(0).reason}")
        except InputError as error:  # itk replaces it with one that gives no cause
            self._error = error
            raise
        output.SetBufferedRegion(output.GetLargestPossibleRegion())
        output.Allocate()
        itk.array_view_from_image(output, update=False)[:] = itk.array_view_from_image(
            self._result.warp_image(image, 0)
        )


def _request_whole_input(process: Any) -> None:
    process.GetInput().SetRequestedRegionToLargestPossibleRegion()


def _request_whole_output(process: Any, _: Any) -> None:
    process.GetOutput().SetRequestedRegionToLargestPossibleRegion()
