"""What a DICOM image is of. No text leaves a header but these few coded values."""

import re
from dataclasses import dataclass

import numpy as np
from pydicom.dataset import Dataset

from itk_pgreg.io.dicom.header import functional_groups

_DIRECTIONS = {"L": (1, 0, 0), "R": (-1, 0, 0), "P": (0, 1, 0), "A": (0, -1, 0), "H": (0, 0, 1), "F": (0, 0, -1)}
_PERSONAL_TAGS = (
    "PatientName", "PatientID", "OtherPatientNames", "PatientBirthName", "ReferringPhysicianName",
    "PerformingPhysicianName", "OperatorsName", "AccessionNumber", "StudyID",
)  # fmt: skip
# Body parts (PS3.16 annex L), views and modalities, with the words that staff add to them. Studies put these into
# pseudonyms such as HAND-007, and they identify nobody. To drop HAND only for a patient of that name would.
_VOCABULARY = frozenset(
    """
    HEAD SKULL BRAIN CEREBELLUM CIRCLEOFWILLIS PITUITARY SELLA SCALP FACE FACIAL CHEEK ORBIT EYE EYELID CORNEA SCLERA
    EAR IAC MASTOID NOSE NASAL SINUS ZYGOMA MAXILLA MANDIBLE JAW TMJ MOUTH TONGUE TOOTH TEETH DENTAL PAROTID
    SUBMANDIBULAR HEADNECK NECK PHARYNX LARYNX THYROID PARATHYROID CAROTID
    SPINE CSPINE CTSPINE TSPINE TLSPINE LSPINE LSSPINE SSPINE CERVICAL THORACIC LUMBAR SACRUM COCCYX SIJOINT
    CHEST THORAX LUNG TRACHEA BRONCHUS MEDIASTINUM THYMUS HEART AORTA CORONARYARTERY ESOPHAGUS RIB STERNUM BREAST AXILLA
    BACK ABDOMEN LIVER GALLBLADDER PANCREAS SPLEEN ADRENAL KIDNEY URETER STOMACH DUODENUM JEJUNUM ILEUM COLON RECTUM
    PELVIS ILIUM BUTTOCK BLADDER URETHRA PROSTATE PENIS SCROTUM TESTIS UTERUS CERVIX OVARY VAGINA VULVA FETUS
    NECKCHEST NECKCHESTABDOMEN NECKCHESTABDPELV CHESTABDOMEN CHESTABDPELVIS ABDOMENPELVIS WHOLEBODY WHOLE BODY
    EXTREMITY LIMB CLAVICLE SCAPULA ACJOINT SCJOINT SHOULDER ARM UPPERARM HUMERUS ELBOW FOREARM RADIUS ULNA RADIUSULNA
    WRIST SCAPHOID HAND FINGER THUMB HIP THIGH FEMUR KNEE PATELLA LEG LOWERLEG CALF TIBIA FIBULA TIBIAFIBULA ANKLE
    CALCANEUS HEEL FOOT FEET TOE JOINT BONE
    CARPUS METACARPUS TARSUS METATARSUS STIFLE FETLOCK PASTERN HOCK HOOF PAW DIGIT FORELIMB HINDLIMB TAIL WING
    LEFT RIGHT BOTH UPPER LOWER AND
    RLD LLD RLO LLO RAO LAO RPO LPO LAT LATERAL OBL OBLIQUE AXIAL FRONTAL SUPINE PRONE ERECT DECUBITUS TANGENTIAL
    MLO LMO XCC XCCL XCCM SIO CEPH PANO PANORAMIC
    RTIMAGE OPT OCT IVUS IVOCT BMD
    """.split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Header:
    """What a DICOM image is of, in coded terms."""

    modality: str
    body_part: str
    view: str
    laterality: str
    photometric: str

    @classmethod
    def of(cls, dataset: Dataset) -> Header:
        words = re.findall("[A-Z]{3,}", " ".join(str(dataset.get(tag) or "") for tag in _PERSONAL_TAGS).upper())
        personal = {word for word in words if _VOCABULARY.isdisjoint({word, word.removesuffix("S")})}

        def code(*values: object, pattern: str) -> str:
            """Staff type free text into these fields too, so only what looks like a code, and is no name, passes."""
            value = next((str(value).strip().upper() for value in values if value), "")
            return value if re.fullmatch(pattern, value) and personal.isdisjoint(re.findall("[A-Z]+", value)) else ""

        of_frame = functional_groups(dataset, "FrameAnatomySequence")[0].get("FrameLaterality")
        return cls(
            code(dataset.get("Modality"), pattern="[A-Z]{2,8}"),
            code(dataset.get("BodyPartExamined"), pattern="[A-Z_ /-]{2,16}|(3RD|4TH)VENTRICLE"),
            code(dataset.get("ViewPosition"), pattern="[A-Z_ /-]{2,16}"),
            code(dataset.get("ImageLaterality"), dataset.get("Laterality"), of_frame, pattern="[LRBU]"),
            code(
                dataset.get("PhotometricInterpretation"),
                pattern="MONOCHROME[12]|RGB|PALETTE COLOR|YBR_(FULL|FULL_422|ICT|RCT)",
            ),
        )


def hand_of(dataset: Dataset) -> tuple[int, int]:
    """Two signs that each change when a film is mirrored: the side of the body, and the side from which it is seen.

    The second is the sense of the patient axis that points into the film (PS3.3 C.7.6.1.1.1). Unknown is 0.
    """
    laterality = {"L": 1, "R": -1}.get(Header.of(dataset).laterality, 0)
    ways = [_DIRECTIONS.get(str(way)[:1].upper(), (0, 0, 0)) for way in dataset.get("PatientOrientation") or ()]
    placed = dataset.get("ImageOrientationPatient")  # then its axes have turned it over already
    return laterality, int(np.cross(ways[0], ways[1]).sum()) if len(ways) == 2 and not placed else 0
