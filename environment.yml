# R and the packages behind glmmtmb, lme4, blme, mcmcglmm and jags. With the environment's Rscript on PATH,
# glmmbench finds them:  micromamba create -f environment.yml && micromamba activate glmmbench-r
name: glmmbench-r
channels:
  - conda-forge
dependencies:
  - jags>=4.3
  - r-blme>=1.0
  - r-glmmtmb>=1.1.14
  - r-jsonlite
  - r-lme4
  - r-mcmcglmm>=2.36
  - r-rjags
