"""Other people's formats: images, DICOM, landmark files and tables."""
