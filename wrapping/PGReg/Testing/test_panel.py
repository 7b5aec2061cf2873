"""The real panel under an offscreen Qt. PySide stands in for PythonQt, and mocks for the application's views."""

import os
import shutil
import sys
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from PGRegLib import install
from PySide6 import QtCore, QtUiTools, QtWidgets

import itk_pgreg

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
        "tryWithErrorDisplay": lambda *_, **__: nullcontext(),
        **{name: Mock() for name in ("setSliceViewerLayers", "confirmOkCancelDisplay", "pip_install")},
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


def test_from_a_folder_to_landmarks_on_every_image(panel, planes, tmp_path):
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
    ui.sendButton.click()
    wait(panel)
    assert ui.message.text() == "4 landmarks are in landmarks.csv."
    assert np.isfinite(itk_pgreg.load(tmp_path / "result").landmarks("hand4")).sum() == 8
    ui.reportButton.click()
    assert Path(sys.modules["qt"].QDesktopServices.openUrl.call_args.args[0].toLocalFile()).is_file()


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


@pytest.mark.parametrize("agreed", [False, True])
def test_the_package_is_installed_from_its_source_after_asking(panel, planes, monkeypatch, agreed):
    monkeypatch.setattr(install, "is_installed", lambda: False)
    slicer.util.confirmOkCancelDisplay.return_value = agreed
    panel.ui.imageFolder.setText(str(planes.images))
    panel.ui.resultFolder.setText(str(planes.result))
    panel.ui.openButton.click()
    assert [call.args for call in slicer.util.pip_install.call_args_list] == [([str(MODULE.parents[1])],)] * agreed
    assert panel.ui.review.isEnabled() == agreed


def test_the_build_lists_every_file():
    listed = (MODULE / "CMakeLists.txt").read_text().replace("${MODULE_NAME}", "PGReg").split()
    files = [*MODULE.glob("*.py"), *MODULE.glob("PGRegLib/*.py"), *MODULE.glob("Resources/*/*")]
    assert {file.relative_to(MODULE).as_posix() for file in files} == {name for name in listed if "." in name}
