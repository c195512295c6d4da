_target_: spinbayes.data.images.Images
name: MNIST
n_test: 10000
root: ${oc.select:data.root,null}
