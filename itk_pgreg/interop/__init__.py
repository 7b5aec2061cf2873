"""The objects of other libraries: `itk`, nibabel, pydicom and Dask."""
