"""The 3D Slicer module for itk_pgreg: the panel, and the little that needs the application."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import qt
import slicer
from PGRegLib import environment
from PGRegLib.background import Job
from PGRegLib.logic import ATLAS, Logic
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleWidget

POLL_MILLISECONDS = 200


class PGReg(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "Groupwise Registration (PGReg)"
        parent.categories = ["Registration"]
        parent.contributors = ["The itk_pgreg developers"]
        parent.helpText = (
            "Builds an atlas from unlabelled images of one kind of object. "
            "Place points on one image, and they appear on all the others."
        )


class PGRegWidget(ScriptedLoadableModuleWidget):
    """Widgets are read through ``property``, which PythonQt and PySide spell alike, so tests can drive the panel."""

    def setup(self) -> None:
        super().setup()
        panel = slicer.util.loadUI(self.resourcePath("UI/PGReg.ui"))
        self.layout.addWidget(panel)
        self.ui = ui = slicer.util.childWidgetVariables(panel)
        self.logic = Logic(slicer.mrmlScene)
        self.job: Job | None = None
        self.volumes: list[Any] = []
        self.names: list[str] = []
        self.labels: list[str] = []
        ui.environment.setText(environment.remembered())
        self.timer = qt.QTimer()
        self.timer.setInterval(POLL_MILLISECONDS)
        for signal, action in (
            (self.timer.timeout, self.poll),
            (ui.fromFolder.toggled, self.list_volumes),
            (ui.browseImages.clicked, partial(self.browse, ui.imageFolder)),
            (ui.browseResult.clicked, partial(self.browse, ui.resultFolder)),
            (ui.browseEnvironment.clicked, partial(self.browse, ui.environment)),
            (ui.environment.textChanged, lambda: environment.remember(ui.environment.property("text"))),
            (ui.buildButton.clicked, self.build),
            (ui.registerButton.clicked, partial(self.with_environment, self.register)),
            (ui.cancelButton.clicked, self.cancel),
            (ui.openButton.clicked, partial(self.with_environment, self.open)),
            (ui.reportButton.clicked, self.open_report),
            (ui.imageChoice.activated, self.show_chosen),
            (ui.previousButton.clicked, partial(self.step, -1)),
            (ui.nextButton.clicked, partial(self.step, 1)),
            (ui.bestButton.clicked, lambda: self.show(self.logic.best_to_mark())),
            (ui.onAtlas.clicked, self.show_chosen),
            (ui.placeButton.clicked, self.place),
            (ui.sendButton.clicked, self.send),
            (ui.previousDoubtButton.clicked, partial(self.step_doubts, -1)),
            (ui.nextDoubtButton.clicked, partial(self.step_doubts, 1)),
            (ui.pointChoice.activated, lambda: self.show_point(self.label)),
            (ui.acceptButton.clicked, partial(self.judge, self.logic.accept)),
            (ui.absentButton.clicked, partial(self.judge, self.logic.absent)),
            (ui.resetButton.clicked, partial(self.judge, self.logic.reset)),
            (ui.acceptImageButton.clicked, partial(self.judge, lambda _: self.logic.accept())),
        ):
            signal.connect(self.guarded(action))
        scene = slicer.mrmlScene
        self.observer = scene.AddObserver(scene.EndCloseEvent, self.guarded(self.forget))
        self.guarded(self.list_volumes)()

    def enter(self) -> None:
        self.list_volumes()

    def cleanup(self) -> None:
        self.timer.stop()
        self.cancel()
        self.logic.close()
        slicer.mrmlScene.RemoveObserver(self.observer)

    def guarded(self, action: Callable[[], object]) -> Callable[..., None]:
        """A slot that shows what was wrong with the input, and then enables what can be done."""

        def slot(*_: object) -> None:
            try:
                action()
            except (ValueError, OSError) as error:
                self.ui.message.setText(str(error))
            ui, busy = self.ui, self.job is not None
            for widget in (ui.inputs, ui.registerButton, ui.openButton):
                widget.setEnabled(not busy)
            for widget in (ui.cancelButton, ui.progress):
                widget.setVisible(busy)
            ui.review.setEnabled(not busy and self.logic.atlas is not None)
            ui.marks.setEnabled(not busy and bool(self.logic.current))
            ui.check.setEnabled(ui.marks.property("enabled") and bool(self.logic.atlas.landmark_names))
            ui.judging.setEnabled(bool(self.labels))
            waiting = ", ".join(self.logic.unsent_images())
            ui.unsent.setText(waiting and f"Points are waiting to be sent on {waiting}.")

        return slot

    # Inputs

    def browse(self, field: Any) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(self.parent, "Choose a folder", field.property("text")):
            field.setText(folder)

    def list_volumes(self) -> None:
        ui, from_folder = self.ui, self.ui.fromFolder.property("checked")
        ui.folderRow.setVisible(from_folder)
        ui.volumeList.setVisible(not from_folder)
        if (volumes := self.logic.user_volumes()) != self.volumes:
            self.volumes = volumes
            ui.volumeList.clear()
            ui.volumeList.addItems([volume.GetName() for volume in volumes])
            ui.volumeList.selectAll()

    def folder(self, field: Any, what: str) -> Path:
        if not (text := field.property("text").strip()):
            raise ValueError(f"Choose the {what} folder.")
        return Path(text).expanduser()

    def image_folder(self) -> Path | None:
        return self.folder(self.ui.imageFolder, "image") if self.ui.fromFolder.property("checked") else None

    # The Python environment

    def with_environment(self, action: Callable[[], None]) -> None:
        """Do `action`. If it finds no environment, offer to build one, and then do it."""
        try:
            action()
        except environment.Missing as error:
            self.ui.message.setText(str(error))
            if environment.base_python():
                self.build(f"{error.cause}\n\n", action)

    def build(self, cause: str = "", then: Callable[[], None] = lambda: None) -> None:
        def built() -> None:
            self.ui.environment.setText(str(environment.built()))
            self.ui.message.setText("The Python environment is ready.")
            then()

        if not (python := environment.base_python()):
            raise ValueError(environment.NO_PYTHON)
        question = f"Build a Python environment for itk_pgreg in {environment.built()}? It takes about 2.5 GB."
        if not slicer.util.confirmOkCancelDisplay(cause + question):
            return
        source = environment.own_source() or qt.QFileDialog.getExistingDirectory(
            self.parent, "Choose the folder of the itk_pgreg source", ""
        )
        if source:
            self.logic.close()  # its process may be running from the environment that is replaced
            self.start(Job(environment.build_steps(python, Path(source))), built)

    # Long work

    def register(self) -> None:
        ui, images, output = self.ui, self.image_folder(), self.folder(self.ui.resultFolder, "result")
        volumes = [self.volumes[k] for k in sorted(ui.volumeList.row(item) for item in ui.volumeList.selectedItems())]
        options = {"mirror": ui.mirror.property("checked"), "overwrite": ui.overwrite.property("checked")}
        self.start(self.logic.register(images or volumes, output, **options), self.open)

    def send(self) -> None:
        def sent() -> None:
            self.logic.reload()
            self.show_chosen()
            self.ui.message.setText(f"{len(self.logic.atlas.landmark_names)} landmarks are in landmarks.csv.")

        self.start(self.logic.send_marks(), sent)

    def start(self, job: Job, then: Callable[[], None]) -> None:
        self.job, self.then = job, then
        self.ui.message.setText("")
        self.timer.start()

    def cancel(self) -> None:
        if self.job:
            self.job.cancel()

    def poll(self) -> None:
        if (job := self.job) is None:
            return
        self.ui.progress.setFormat(f"{job.stage}: %p%")
        self.ui.progress.setValue(round(100 * job.fraction))
        if job.running:
            job.wait(0.01)  # an idle Slicer holds Python's lock, and the job's reader needs it
            return
        self.timer.stop()
        self.job = None
        if job.error or job.cancelled:
            raise ValueError(job.error or "Cancelled.")
        self.then()
        self.ui.message.setText(" ".join([self.ui.message.property("text"), *job.notes]).strip())

    # The result

    def open(self) -> None:
        self.logic.open(self.folder(self.ui.resultFolder, "result"), self.image_folder())
        rows = self.logic.worst_first()
        self.names = [ATLAS, *(row.image for row in rows)]
        self.ui.imageChoice.clear()
        self.ui.imageChoice.addItems(["The atlas", *(f"{row.image} ({row.status})" for row in rows)])
        self.ui.message.setText(self.logic.summary())
        self.show(ATLAS)

    def forget(self) -> None:
        """The scene was closed."""
        self.cancel()
        self.job = None
        self.timer.stop()
        self.logic.close()
        self.labels = []
        for widget in (self.ui.imageChoice, self.ui.pointChoice, self.ui.doubt):
            widget.clear()
        self.list_volumes()

    def open_report(self) -> None:
        qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(self.logic.atlas.folder.resolve() / "report.html")))

    def show_chosen(self) -> None:
        self.show(self.names[self.ui.imageChoice.property("currentIndex")])

    def step(self, direction: int) -> None:
        """To the next image that needs a look. Those come first in `names`, after the atlas."""
        if not (count := len(self.logic.worst_first(self.ui.flaggedOnly.property("checked")))):
            raise ValueError("No image is doubtful or failed.")
        place = self.ui.imageChoice.property("currentIndex") - 1
        place = (place + direction) % count if 0 <= place < count else (0 if direction > 0 else count - 1)
        self.show(self.names[1 + place])

    def show(self, name: str) -> None:
        logic, on_atlas = self.logic, self.ui.onAtlas.property("checked")
        self.ui.imageChoice.setCurrentIndex(self.names.index(name))
        logic.show(name, on_atlas)
        row = None if name == ATLAS else logic.atlas.row(name)
        self.ui.verdict.setText(f"{row.status}, fit {row.fit:.2f}. {row.reason}" if row else "")
        slicer.util.setSliceViewerLayers(
            background=logic.volume,
            foreground=logic.mean if row and on_atlas else None,
            foregroundOpacity=0.5,
            fit=True,
        )
        chosen, states = self.label, logic.atlas.states(name)
        self.labels = list(states)
        self.ui.pointChoice.clear()
        self.ui.pointChoice.addItems([f"{label} ({state})" for label, state in states.items()])
        self.ui.pointChoice.setCurrentIndex(self.labels.index(chosen) if chosen in states else 0)
        self.ui.doubt.setText("")

    def place(self) -> None:
        slicer.modules.markups.logic().SetActiveListID(self.logic.markups)
        slicer.modules.markups.logic().StartPlaceMode(True)

    # Checking points

    @property
    def label(self) -> str:
        """Of the chosen point."""
        return self.labels[self.ui.pointChoice.property("currentIndex")] if self.labels else ""

    def place_in_queue(self) -> int | None:
        chosen = self.logic.current, self.label
        return next(
            (k for k, each in enumerate(self.logic.atlas.doubts) if (each.image, each.landmark) == chosen), None
        )

    def step_doubts(self, direction: int) -> None:
        """The first press shows the most doubtful point, wherever the list of points stood."""
        place = self.place_in_queue() if self.ui.doubt.property("text") else None
        self.show_doubt(min(direction, 0) if place is None else place + direction)

    def show_doubt(self, place: int) -> None:
        if not (doubts := self.logic.atlas.doubts):
            self.ui.doubt.setText("No point is doubtful.")
            return
        doubt = doubts[place % len(doubts)]
        if doubt.image != self.logic.current:
            self.show(doubt.image)
        self.show_point(doubt.landmark)

    def show_point(self, label: str) -> None:
        self.ui.pointChoice.setCurrentIndex(self.labels.index(label))
        if (number := self.logic.select(label)) is not None:
            slicer.modules.markups.logic().JumpSlicesToNthPointInMarkup(self.logic.markups.GetID(), number, True)
        text, doubts = "", self.logic.atlas.doubts
        if (place := self.place_in_queue()) is not None:
            doubt = doubts[place]
            text = f"Doubtful point {place + 1} of {len(doubts)}, perhaps {doubt.error:.1f} pixels off"
            text += f": {doubt.reason}" * bool(doubt.reason)
        self.ui.doubt.setText(text)

    def judge(self, action: Callable[[str], Job]) -> None:
        """If the queue led to this point, it then goes on to the next that is still doubtful."""
        place, before = self.place_in_queue() if self.ui.doubt.property("text") else None, self.logic.atlas.doubts

        def judged() -> None:
            self.logic.reload()
            self.show_chosen()
            if place is not None:
                left = {(each.image, each.landmark): k for k, each in enumerate(self.logic.atlas.doubts)}
                later = ((each.image, each.landmark) for each in before[place:])
                self.show_doubt(next((left[key] for key in later if key in left), 0))

        self.start(action(self.label), judged)
