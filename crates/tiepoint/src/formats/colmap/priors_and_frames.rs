//! The rows of a photo whose layout depends on which version of COLMAP has opened the file.

use bytemuck::bytes_of;
use rusqlite::{Transaction, params};

use super::file::{has_column, has_rows};

/// COLMAP's number for positions in degrees and metres.
const WGS84: i64 = 0;
/// COLMAP's number for a sensor that is a camera.
const CAMERA_SENSOR: i64 = 0;

/// What is unknown is NaN.
pub(super) fn add_position_prior(
    transaction: &Transaction,
    image: i64,
    camera: i64,
    gps: &[f64; 3],
) -> rusqlite::Result<()> {
    let position = bytes_of(gps);
    let covariance = bytes_of(&[f64::NAN; 9]);
    let gravity = bytes_of(&[f64::NAN; 3]);
    if has_column(transaction, "images", "prior_tx")? {
        transaction.execute(
            "UPDATE images SET prior_tx = ?2, prior_ty = ?3, prior_tz = ?4 WHERE image_id = ?1",
            params![image, gps[0], gps[1], gps[2]],
        )?;
    }
    if has_column(transaction, "pose_priors", "corr_data_id")? {
        transaction.execute(
            "INSERT INTO pose_priors (corr_data_id, corr_sensor_id, corr_sensor_type, position, position_covariance,
                gravity, coordinate_system) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
            params![image, camera, CAMERA_SENSOR, position, covariance, gravity, WGS84],
        )?;
    } else {
        let values = params![image, position, WGS84, covariance];
        transaction.execute("INSERT INTO pose_priors VALUES (?1, ?2, ?3, ?4)", values)?;
    }
    Ok(())
}

/// Once COLMAP has given the images frames, it cannot load one without. Each camera has a rig of its own.
pub(super) fn add_frame(transaction: &Transaction, image: i64, camera: i64) -> rusqlite::Result<()> {
    if !has_column(transaction, "frames", "rig_id")? || !has_rows(transaction, "frames")? {
        return Ok(());
    }
    let sensor = [camera, CAMERA_SENSOR];
    let its_rigs = "SELECT rig_id FROM rigs WHERE ref_sensor_id = ?1 AND ref_sensor_type = ?2
        UNION ALL SELECT rig_id FROM rig_sensors WHERE sensor_id = ?1 AND sensor_type = ?2";
    if !transaction.prepare(its_rigs)?.exists(sensor)? {
        transaction.execute("INSERT INTO rigs (ref_sensor_id, ref_sensor_type) VALUES (?1, ?2)", sensor)?;
    }
    transaction.execute(&format!("INSERT INTO frames (rig_id) {its_rigs} LIMIT 1"), sensor)?;
    let frame = transaction.last_insert_rowid();
    transaction.execute(
        "INSERT INTO frame_data (frame_id, data_id, sensor_id, sensor_type) VALUES (?1, ?2, ?3, ?4)",
        [frame, image, camera, CAMERA_SENSOR],
    )?;
    Ok(())
}
