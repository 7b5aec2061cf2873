"""DICOM files: what the header says, and the pixels."""
