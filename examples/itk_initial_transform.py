"""Hand the thin-plate-spline start to one of ITK's own registrations, which then only has to refine it."""

import itk
import numpy as np

import itk_pgreg
from itk_pgreg.datasets.hands import phantom

rng = np.random.default_rng(1)
hands = [phantom(rng, 200, spread=0.4).pixels for _ in range(5)]
hands[1] = np.rot90(hands[1])  # far beyond the reach of a gradient descent
images = [itk.image_from_array(pixels.astype(np.float32, order="C")) for pixels in hands]

method = itk_pgreg.GroupwiseRegistrationMethod.New(Images=images)
method.Update()
mean, image = method.GetMeanImage(), images[1]
Image = type(mean)


def correlation_after_itk(start):
    """Fit the mean, by a B-spline, to the image as `start` shows it. Returns the correlation that it reaches.

    `start` goes on the fixed side. On the moving side ITK needs its Jacobian, which kernel transforms lack.
    """
    spline = itk.BSplineTransform[itk.D, 2, 3].New()
    initializer = itk.BSplineTransformInitializer[type(spline), Image].New(Transform=spline, Image=mean)
    initializer.SetTransformDomainMeshSize([4, 4])
    initializer.InitializeTransform()

    metric = itk.CorrelationImageToImageMetricv4[Image, Image].New()
    metric.SetVirtualDomainFromImage(mean)
    optimizer = itk.RegularStepGradientDescentOptimizerv4.New(LearningRate=1, NumberOfIterations=15)
    registration = itk.ImageRegistrationMethodv4[Image, Image].New(
        FixedImage=image, MovingImage=mean, Metric=metric, Optimizer=optimizer, InitialTransform=spline
    )
    registration.SetFixedInitialTransform(start)
    registration.SetNumberOfLevels(1)
    registration.SetShrinkFactorsPerLevel([2])
    registration.SetSmoothingSigmasPerLevel([1])
    registration.Update()
    return (-metric.GetValue()) ** 0.5


print(f"From the identity:   correlation {correlation_after_itk(itk.IdentityTransform[itk.D, 2].New()):.2f}")
print(f"From the TPS start:  correlation {correlation_after_itk(method.GetInitialTransform(1)):.2f}")
