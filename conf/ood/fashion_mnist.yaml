_target_: spinbayes.data.images.Images
name: FashionMNIST
n_test: 10000
root: ${oc.select:data.root,null}
