"""Principal components of a few long vectors."""

import numpy as np


def principal_mixtures(samples: np.ndarray, shares: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading components of centred `samples` ``(n, ...)``, as mixtures of the samples.

    Returns the weights ``(count, n)`` that give each component one standard deviation long, and the share
    of the variance that each explains. A component's sign makes its largest entry positive.
    """
    root = np.sqrt(shares / shares.sum()).astype(np.float32)
    rows = samples.reshape(len(samples), -1) * root[:, None]
    variances, vectors = np.linalg.eigh((rows @ rows.T).astype(float))
    count = min(count, int((variances > 1e-7 * variances[-1]).sum()))
    leading = vectors[:, ::-1][:, :count].T.astype(np.float32)
    components = leading @ rows
    signs = np.sign(components[np.arange(count), np.abs(components).argmax(1)])
    return signs[:, None] * leading * root, variances[::-1][:count] / max(variances.sum(), 1e-30)
