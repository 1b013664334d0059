# Each citation that the methods text can contain, with its full reference.
Agresti and Min, 2005: Agresti, A. and Min, Y. (2005). Simple improved confidence intervals
  for comparing matched proportions. Statistics in Medicine 24(5).
Andrews et al., 2024: Andrews, I., Kitagawa, T. and McCloskey, A. (2024). Inference on winners.
  Quarterly Journal of Economics 139(1).
Bell and McCaffrey, 2002: Bell, R. M. and McCaffrey, D. F. (2002). Bias reduction in standard
  errors for linear regression with multi-stage samples. Survey Methodology 28(2).
Bengio and Grandvalet, 2004: Bengio, Y. and Grandvalet, Y. (2004). No unbiased estimator of
  the variance of K-fold cross-validation. JMLR 5.
Brochu, 2019: Brochu, F. (2019). Increasing shape bias in ImageNet-trained networks using transfer
  learning and domain-adversarial methods. arXiv:1907.12892.
Cameron et al., 2011: Cameron, A. C., Gelbach, J. B. and Miller, D. L. (2011). Robust inference
  with multiway clustering. Journal of Business and Economic Statistics 29(2).
DeLong et al., 1988: 'DeLong, E. R., DeLong, D. M. and Clarke-Pearson, D. L. (1988). Comparing
  the areas under two or more correlated receiver operating characteristic curves: a nonparametric
  approach. Biometrics 44(3).'
Ganin et al., 2016: Ganin, Y. et al. (2016). Domain-adversarial training of neural networks.
  JMLR 17(59).
Gatys et al., 2016: Gatys, L. A., Ecker, A. S. and Bethge, M. (2016). Image style transfer using
  convolutional neural networks. CVPR.
Geirhos et al., 2019: Geirhos, R. et al. (2019). ImageNet-trained CNNs are biased towards texture;
  increasing shape bias improves accuracy and robustness. ICLR.
Guo et al., 2017: Guo, C., Pleiss, G., Sun, Y. and Weinberger, K. Q. (2017). On calibration
  of modern neural networks. ICML.
Hillis, 2007: Hillis, S. L. (2007). A comparison of denominator degrees of freedom methods for
  multiple observer ROC analysis. Statistics in Medicine 26(3).
Hinton et al., 2015: Hinton, G., Vinyals, O. and Dean, J. (2015). Distilling the knowledge in
  a neural network. arXiv:1503.02531.
Holm, 1979: Holm, S. (1979). A simple sequentially rejective multiple test procedure. Scandinavian
  Journal of Statistics 6(2).
Huang and Belongie, 2017: Huang, X. and Belongie, S. (2017). Arbitrary style transfer in real-time
  with adaptive instance normalization. ICCV.
Jamieson and Talwalkar, 2016: Jamieson, K. and Talwalkar, A. (2016). Non-stochastic best arm
  identification and hyperparameter optimization. AISTATS.
Kingma and Ba, 2015: 'Kingma, D. P. and Ba, J. (2015). Adam: a method for stochastic optimization.
  ICLR.'
Loshchilov and Hutter, 2019: Loshchilov, I. and Hutter, F. (2019). Decoupled weight decay regularization.
  ICLR.
McNemar, 1947: McNemar, Q. (1947). Note on the sampling error of the difference between correlated
  proportions or percentages. Psychometrika 12(2).
Müller and Hutter, 2021: 'Müller, S. G. and Hutter, F. (2021). TrivialAugment: tuning-free yet
  state-of-the-art data augmentation. ICCV.'
Obuchowski and Rockette, 1995: 'Obuchowski, N. A. and Rockette, H. E. (1995). Hypothesis testing
  of diagnostic accuracy for multiple readers and multiple tests: an ANOVA approach with dependent
  observations. Communications in Statistics: Simulation and Computation 24(2).'
Pedregosa et al., 2011: 'Pedregosa, F. et al. (2011). Scikit-learn: machine learning in Python.
  JMLR 12(85).'
Pitié and Kokaram, 2007: Pitié, F. and Kokaram, A. (2007). The linear Monge-Kantorovitch linear
  colour mapping for example-based colour transfer. CVMP.
Radford et al., 2021: Radford, A. et al. (2021). Learning transferable visual models from natural
  language supervision. ICML.
Wilson, 1927: Wilson, E. B. (1927). Probable inference, the law of succession, and statistical
  inference. Journal of the American Statistical Association 22(158).
Xu et al., 2021: Xu, Z. et al. (2021). Robust and generalizable visual representation learning
  via random convolutions. ICLR.
Zhou et al., 2021: Zhou, K. et al. (2021). Domain generalization with MixStyle. ICLR.
