# Writes references.json. Run from this folder.
suppressMessages({library(glmmTMB); library(lmerTest); library(car); library(emmeans)})
emm_options(lmer.df = "satterthwaite", msg.interaction = FALSE, msg.nesting = FALSE)
case <- function(name) read.csv(sprintf("../../cases/%s/%s.csv", name, name), stringsAsFactors = TRUE)
own <- function(name) read.csv(sprintf("../data/%s.csv", name), stringsAsFactors = TRUE)
summed <- function(fit) { old <- options(contrasts = c("contr.sum", "contr.poly")); on.exit(options(old)); fit }

# Each table has our column names.
tests <- function(table, df, statistic, den_df = NULL) {
  table <- table[!rownames(table) %in% c("(Intercept)", "<none>", "Residuals"), ]
  found <- data.frame(term = rownames(table), df = table[[df]], statistic = table[[statistic]], p = table[[ncol(table)]])
  if (!is.null(den_df)) found$den_df <- table[[den_df]]
  found
}
wald <- function(...) tests(Anova(...), "Df", "Chisq")
grid <- function(found, tested = FALSE, ...) {
  table <- summary(found, infer = TRUE, ...)
  ends <- attr(table, "clNames")
  numbers <- data.frame(estimate = table[[attr(table, "estName")]], se = table$SE, df = table$df,
                        lower = table[[ends[1]]], upper = table[[ends[2]]])
  if (tested) numbers$p <- table$p.value
  if (all(is.infinite(table$df) | is.na(table$df))) numbers$df <- NULL
  numbers
}
contrasts <- function(found, ...) grid(found, TRUE, ...)
out <- list(source = paste(sapply(c("glmmTMB", "lmerTest", "car", "emmeans"), function(p) paste(p, packageVersion(p))), collapse = ", "))

owls <- case("owls")
formula <- SiblingNegotiation ~ FoodTreatment * SexParent + ArrivalTime + offset(log(BroodSize)) + (1|Nest)
fit <- glmmTMB(formula, owls, family = nbinom2)
means <- emmeans(fit, ~ FoodTreatment | SexParent, offset = 0, type = "response")
out$owls <- list(
  wald_2 = wald(fit), wald_3 = wald(summed(glmmTMB(formula, owls, family = nbinom2)), type = 3),
  drop1 = tests(drop1(fit, test = "Chisq"), "Df", "LRT"), means = grid(means), pairs = contrasts(pairs(means)),
  interaction = contrasts(contrast(means, interaction = "pairwise", by = NULL)),
  differences = contrasts(pairs(regrid(means))),
  at = grid(emmeans(fit, ~ FoodTreatment, at = list(BroodSize = 4, ArrivalTime = 23), type = "response"), level = 0.9))

salamanders <- case("salamanders")
fit <- glmmTMB(count ~ spp * mined + cover + (1|site), salamanders, family = poisson)
means <- emmeans(fit, ~ spp, at = list(mined = "no"), type = "response")
out$salamanders <- list(wald_2 = wald(fit), means = grid(means), pairs = contrasts(pairs(means)))
fit <- glmmTMB(count ~ mined * cover + (1|site), salamanders, ziformula = ~ mined + DOP, family = truncated_poisson)
out$hurdle <- list(
  wald_2 = rbind(wald(fit), wald(fit, component = "zi")),
  whole = grid(emmeans(fit, ~ mined, component = "response")),
  zero = grid(emmeans(fit, ~ mined, component = "zi", type = "response")))

fit <- glmmTMB(cbind(incidence, size - incidence) ~ factor(period) + (1|herd), case("cbpp"), family = binomial)
means <- emmeans(fit, ~ period, type = "response")
out$cbpp <- list(means = grid(means), against = contrasts(contrast(means, "trt.vs.ctrl", adjust = "holm")))
fit <- update(fit, family = binomial("probit"))
means <- emmeans(fit, ~ period, type = "response")
out$probit <- list(means = grid(means), pairs = contrasts(pairs(means)))

quine <- case("quine")
fit <- glm(Days ~ Eth * Sex * Age, poisson, quine)
out$quine <- list(
  lrt_2 = tests(Anova(fit), "Df", "LR Chisq"),
  lrt_3 = tests(Anova(summed(glm(Days ~ Eth * Sex * Age, poisson, quine)), type = 3), "Df", "LR Chisq"))
fit <- glm(Days ~ Age * Lrn + Sex, poisson, quine)  # no slow learner is in F3
out$empty_cell <- list(
  means = grid(emmeans(fit, ~ Age, type = "response")), sex = contrasts(pairs(emmeans(fit, ~ Sex, type = "response"))),
  pairs = contrasts(pairs(emmeans(fit, ~ Age | Lrn, type = "response"))), lrt_2 = tests(Anova(fit), "Df", "LR Chisq"))

fit <- glm(count ~ mined * poly(cover, 2) + spp, poisson, salamanders)
slopes <- emtrends(fit, ~ mined, "cover", at = list(cover = 0.5), delta.var = 1e-6)
out$curve <- list(slopes = contrasts(slopes), pairs = contrasts(pairs(slopes)))

cake <- own("cake")[-c(3, 50, 51, 120, 200), ]
fit <- lmer(angle ~ recipe * factor(temp) + (1|replicate) + (1|recipe:replicate), cake)
means <- emmeans(fit, ~ recipe)
f <- function(type) tests(anova(fit, type = type), "NumDF", "F value", "DenDF")
out$cake <- list(f_2 = f(2), f_3 = f(3), means = grid(means), pairs = contrasts(pairs(means)))

jsonlite::write_json(out, "references.json", digits = I(8), auto_unbox = TRUE, na = "null", dataframe = "columns", pretty = TRUE)
