# Writes the R files that test_table.py reads. Each of the last five rows lacks one value.
doses <- data.frame(
  y = c(0:5, NA, 1L, 1L, 1L, 1L),
  dose = factor(c(rep(c("high", "none", "low"), 2), "low", NA, "low", "low", "low"), c("none", "low", "high")),
  site = c(rep(c("None", "\u00c5re"), 4), NA, "None", "None"),
  seen = c(TRUE, TRUE, FALSE, TRUE, FALSE, FALSE, TRUE, TRUE, TRUE, NA, TRUE),
  x = c(0.5, 1, 3, 2, 8, 4, 1, 1, 1, 1, NA),
  stage = ordered(rep(c("egg", "adult"), length.out = 11), c("egg", "adult")),
  day = as.Date("2020-05-01") + 0:10,
  stamp = as.POSIXct("2020-05-01 12:00", tz = "UTC") + 0:10
)
doses$scaled <- scale(doses$x)
counts <- matrix(1:22, 11, dimnames = list(NULL, c("robin", "wren")))
remark <- "not a table"
model <- lm(y ~ dose, doses)
saveRDS(structure(doses, class = c("tbl_df", "tbl", "data.frame")), "doses.rds")
save(doses, counts, remark, model, file = "doses.RData")
