"""Dense registration of images to a mean, split as ITK splits a registration.

The transform is `transforms.warp.Warp`. Each of the `terms` turns an image into a pull on each node, the
`regulariser` resists their sum, the `optimiser` balances the two, and `driver` runs the `levels` against the `means`.
"""
