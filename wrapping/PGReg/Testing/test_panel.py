"""The real panel under an offscreen Qt. PySide stands in for PythonQt, and mocks for the application's views."""

import csv
import os
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock
from zipfile import ZipFile

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from PGRegLib import environment
from PySide6 import QtCore, QtUiTools, QtWidgets

MODULE = Path(__file__).parents[1]
os.environ["QT_QPA_PLATFORM"] = "offscreen"
APPLICATION = QtWidgets.QApplication([])


class WidgetBase:
    def __init__(self):
        self.parent = QtWidgets.QWidget()
        self.layout = QtWidgets.QVBoxLayout(self.parent)

    def setup(self):
        """The application adds its tools for developers here."""

    def resourcePath(self, name):
        return str(MODULE / "Resources" / name)


@pytest.fixture
def panel(scene, monkeypatch):
    qt = SimpleNamespace(QTimer=QtCore.QTimer, QUrl=QtCore.QUrl, QFileDialog=Mock(), QDesktopServices=Mock())
    bases = SimpleNamespace(ScriptedLoadableModule=object, ScriptedLoadableModuleWidget=WidgetBase)
    monkeypatch.setitem(sys.modules, "qt", qt)
    monkeypatch.setitem(sys.modules, "slicer.ScriptedLoadableModule", bases)
    monkeypatch.delitem(sys.modules, "PGReg", raising=False)
    monkeypatch.setattr(slicer, "mrmlScene", scene, raising=False)
    monkeypatch.setattr(slicer, "modules", Mock(), raising=False)
    for name, value in {
        "loadUI": QtUiTools.QUiLoader().load,
        "childWidgetVariables": lambda top: SimpleNamespace(
            **{child.objectName(): child for child in top.findChildren(QtWidgets.QWidget)}
        ),
        **{name: Mock() for name in ("setSliceViewerLayers", "confirmOkCancelDisplay")},
    }.items():
        monkeypatch.setattr(slicer.util, name, value)
    monkeypatch.setattr(sys, "excepthook", raised := Mock())  # where Qt sends an error in a slot
    widget = import_module("PGReg").PGRegWidget()
    widget.setup()
    widget.parent.show()
    yield widget
    widget.cleanup()
    raised.assert_not_called()


def wait(panel):
    """Run the event loop until the job ends. Returns what the progress bar has said."""
    texts = set()
    while panel.job:
        APPLICATION.processEvents(QtCore.QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
        texts.add(panel.ui.progress.text())
    return texts


def test_from_a_folder_to_landmarks_on_every_image(panel, planes, sources, tmp_path):
    ui, images = panel.ui, shutil.copytree(planes.images, tmp_path / "images")
    noise = np.random.default_rng(0).integers(0, 255, (200, 200), np.uint8)
    sitk.WriteImage(sitk.GetImageFromArray(noise), images / "noise.png")
    sys.modules["qt"].QFileDialog.getExistingDirectory.side_effect = [str(images), str(tmp_path / "result")]
    ui.browseImages.click()
    ui.browseResult.click()
    ui.registerButton.click()
    assert ui.cancelButton.isVisible() and not ui.registerButton.isEnabled() and not ui.review.isEnabled()
    assert len(wait(panel)) > 3
    assert ui.message.text() == "5 ok, 1 failed." and not ui.cancelButton.isVisible()

    for button in (ui.nextButton, ui.nextButton, ui.previousButton):
        button.click()
        assert (panel.logic.current, ui.imageChoice.currentText()) == ("noise.png", "noise.png (failed)")
    assert "does not look like the atlas" in ui.verdict.text()
    ui.flaggedOnly.click()
    ui.nextButton.click()
    ui.onAtlas.click()
    layers = slicer.util.setSliceViewerLayers.call_args.kwargs
    assert layers["background"].GetName().startswith("hand") and layers["background"].GetParentTransformNode()
    assert layers["foreground"].GetName() == "Atlas"

    ui.bestButton.click()
    ui.placeButton.click()
    slicer.modules.markups.logic().SetActiveListID.assert_called_with(panel.logic.markups)
    for point in planes.joints[panel.logic.current][:4]:
        panel.logic.markups.AddControlPoint(point.tolist())
    marked = panel.logic.current
    ui.onAtlas.click()
    ui.nextButton.click()
    assert ui.unsent.text() == f"Points are waiting to be sent on {marked}."
    ui.bestButton.click()
    ui.sendButton.click()
    wait(panel)
    assert ui.message.text() == "4 landmarks are in landmarks.csv."
    assert list(sources(tmp_path / "result", marked).values()) == ["manual"] * 4 and not ui.unsent.text()
    assert np.isfinite([*panel.logic.atlas.landmarks("hand4.mha").values()]).sum() == 8
    ui.reportButton.click()
    assert Path(sys.modules["qt"].QDesktopServices.openUrl.call_args.args[0].toLocalFile()).is_file()


def test_the_queue_of_doubtful_points_is_worked_through(panel, planes, sources, tmp_path):
    ui, logic, images = panel.ui, panel.logic, shutil.copytree(planes.images, tmp_path / "images")
    hand = sitk.ReadImage(images / "hand2.mha")
    covered = sitk.GetImageFromArray(np.random.default_rng(0).integers(0, 255, (56, 120), np.uint8))
    hand = sitk.Paste(hand, covered, covered.GetSize(), (0, 0), (50, 22))  # over the ends of three fingers
    sitk.WriteImage(hand, images / "hand2.mha")
    ui.imageFolder.setText(str(images))
    ui.resultFolder.setText(str(result := tmp_path / "result"))
    ui.registerButton.click()
    wait(panel)
    assert not ui.check.isEnabled()
    panel.show("hand0.mha")
    for k in (0, 10, 15, 20):
        logic.markups.AddControlPoint(planes.joints["hand0.mha"][k].tolist(), f"<b>{k}")
    ui.sendButton.click()
    wait(panel)
    with open(result / "landmarks.csv", encoding="utf-8-sig") as table:
        flagged = {(row["image"], row["landmark"]) for row in csv.DictReader(table) if row["status"] == "doubtful"}
    queue = [(doubt.image, doubt.landmark) for doubt in logic.atlas.doubts]
    assert set(queue) == flagged >= {("hand2.mha", f"<b>{k}") for k in (10, 15, 20)}
    errors = [doubt.error for doubt in logic.atlas.doubts if doubt.image == "hand2.mha"]
    assert errors == sorted(errors, reverse=True)

    for button, place in ((ui.nextDoubtButton, 0), (ui.previousDoubtButton, -1), (ui.nextDoubtButton, 0)):
        button.click()
        assert (logic.current, panel.label) == queue[place]
    assert (
        ui.doubt.text().startswith(f"Doubtful point 1 of {len(queue)}") and "(doubtful)" in ui.pointChoice.currentText()
    )
    number = panel.labels.index(panel.label)
    slicer.modules.markups.logic().JumpSlicesToNthPointInMarkup.assert_called_with(logic.markups.GetID(), number, True)
    assert [k for k in range(4) if logic.markups.GetNthControlPointSelected(k)] == [number]

    for button, place in (ui.absentButton, 0), (ui.acceptButton, 1):
        button.click()
        assert not ui.check.isEnabled()
        wait(panel)
        assert (logic.current, panel.label) == queue[place + 1]
    assert [logic.atlas.states(image)[label] for image, label in queue[:2]] == ["absent", "accepted"]
    for _ in queue:
        if logic.atlas.doubts:
            ui.acceptImageButton.click()
            wait(panel)
    assert ui.doubt.text() == "No point is doubtful."
    assert [sources(result, image)[label] for image, label in queue] == ["manual"] + ["accepted"] * (len(queue) - 1)
    panel.show(queue[0][0])
    panel.show_point(queue[0][1])
    ui.resetButton.click()
    wait(panel)
    assert ui.pointChoice.currentText() == f"{queue[0][1]} (doubtful)"
    panel.show("atlas.nrrd")
    ui.onAtlas.click()
    assert not ui.acceptButton.isEnabled() and ui.nextDoubtButton.isEnabled()


def test_loaded_volumes_and_cancelling(panel, volumes, tmp_path):
    ui = panel.ui
    for name in volumes.joints:
        volumes.load(panel.logic.scene, name)
    ui.fromScene.click()
    assert len(ui.volumeList.selectedItems()) == 5 and not ui.imageFolder.isVisible()
    ui.resultFolder.setText(str(tmp_path))
    ui.registerButton.click()
    ui.cancelButton.click()
    wait(panel)
    assert ui.message.text() == "Cancelled." and ui.registerButton.isEnabled()

    ui.resultFolder.setText(str(volumes.result))
    ui.openButton.click()
    ui.imageChoice.setCurrentIndex(panel.names.index("hand2.mha"))
    ui.imageChoice.activated.emit(ui.imageChoice.currentIndex())
    assert panel.logic.current == "hand2.mha"
    assert slicer.util.arrayFromVolume(panel.logic.volume).shape == (64, 64, 64)
    panel.logic.scene.Clear()
    assert not ui.review.isEnabled() and not ui.marks.isEnabled() and ui.volumeList.count() == 0


def test_errors_appear_in_the_panel(panel, planes):
    ui = panel.ui
    ui.registerButton.click()
    assert ui.message.text() == "Choose the image folder."
    ui.imageFolder.setText(str(planes.images))
    ui.resultFolder.setText(str(planes.result))
    ui.registerButton.click()
    wait(panel)
    assert "already holds a result" in ui.message.text()
    assert ui.message.textFormat() == QtCore.Qt.TextFormat.PlainText


def ask_to_open(panel, study):
    panel.ui.imageFolder.setText(str(study.images))
    panel.ui.resultFolder.setText(str(study.result))
    panel.ui.openButton.click()


def small_source(folder, python):
    """Installs at once and offline: its wheel only points at the libraries of `python`."""
    code = "import site; print(site.getsitepackages()[0])"
    libraries = subprocess.check_output([python, "-c", code], text=True).strip()
    (folder / "itk_pgreg").mkdir(parents=True)
    (folder / "itk_pgreg" / "__init__.py").touch()
    (folder / "pyproject.toml").write_text('[build-system]\nrequires=[]\nbuild-backend="backend"\nbackend-path=["."]')
    (folder / "backend.py").write_text(
        "import shutil\ndef build_wheel(to, *_):\n shutil.copy(name := 'link-1-py3-none-any.whl', to); return name"
    )
    with ZipFile(folder / "link-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("link.pth", f"import site; site.addsitedir({libraries!r})")
        wheel.writestr("link-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: link\nVersion: 1\n")
        wheel.writestr("link-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("link-1.dist-info/RECORD", "")
    return folder


def test_an_environment_is_built_after_asking_and_the_work_goes_on(planes, python, bare, panel, tmp_path):
    ui, confirm = panel.ui, slicer.util.confirmOkCancelDisplay
    ask_to_open(panel, planes)
    assert "No Python environment with itk_pgreg was found. Install Python 3.15" in ui.message.text()
    confirm.assert_not_called()

    (bare / "python3.15").symlink_to(python.resolve())
    confirm.return_value = False
    ui.openButton.click()
    assert "Press Build" in ui.message.text() and not panel.job and not environment.built().exists()

    confirm.return_value = True
    choose = sys.modules["qt"].QFileDialog.getExistingDirectory
    choose.return_value = str(bare)
    ui.openButton.click()
    assert ui.message.text() == f"{bare} is not the source of itk_pgreg."

    choose.return_value = str(small_source(tmp_path / "the source", python))
    ui.buildButton.click()
    ui.cancelButton.click()
    wait(panel)
    assert ui.message.text() == "Cancelled."

    ui.openButton.click()
    assert ui.cancelButton.isVisible() and not ui.review.isEnabled()
    assert "installing itk_pgreg: 50%" in wait(panel)
    assert ui.message.text() == "5 ok." and ui.review.isEnabled()
    assert environment.find().is_relative_to(environment.built())


def test_the_choice_of_environment_is_remembered(planes, python, bare, panel):
    panel.ui.environment.setText(str(python))
    (later := type(panel)()).setup()
    assert later.ui.environment.text() == str(python)
    ask_to_open(later, planes)
    assert later.ui.review.isEnabled()
    later.cleanup()


def test_the_build_lists_every_file():
    listed = (MODULE / "CMakeLists.txt").read_text().replace("${MODULE_NAME}", "PGReg").split()
    files = [*MODULE.glob("*.py"), *MODULE.glob("PGRegLib/*.py"), *MODULE.glob("Resources/*/*")]
    assert {file.relative_to(MODULE).as_posix() for file in files} == {name for name in listed if "." in name}
