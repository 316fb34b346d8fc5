//! COSMA's variables, which a job script may still set. They change nothing here, so each is named with its counterpart.

/// A variable of COSMA's, the setting that does its job, and the unit that makes the same number mean the same there.
const COUNTERPARTS: [(&str, &str, Option<&str>); 5] = [
    ("COSMA_CPU_MAX_MEMORY", "COGEMM_MAX_MEMORY", Some("M")),
    ("COSMA_GPU_MAX_TILE_M", "COGEMM_GPU_MAX_MEMORY", None),
    ("COSMA_GPU_MAX_TILE_N", "COGEMM_GPU_MAX_MEMORY", None),
    ("COSMA_GPU_MAX_TILE_K", "COGEMM_GPU_MAX_MEMORY", None),
    ("COSMA_DIM_THRESHOLD", "COGEMM_SCALAPACK_BELOW", Some("")),
];

/// One line for each that is set while its counterpart is not.
pub(super) fn warnings() -> impl Iterator<Item = String> {
    let value = |name| Some(std::env::var_os(name)?.to_string_lossy().trim().to_owned()).filter(|it| !it.is_empty());
    COUNTERPARTS.into_iter().filter_map(move |(theirs, ours, unit)| {
        let given = value(theirs).filter(|_| value(ours).is_none())?;
        let same = given.parse::<u32>().ok().zip(unit).map(|(number, unit)| format!("={number}{unit}"));
        Some(format!("{theirs} is ignored: its counterpart here is {ours}{}", same.unwrap_or_default()))
    })
}
