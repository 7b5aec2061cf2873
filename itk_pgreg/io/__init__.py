"""Images, DICOM, landmark files and the result folder."""
