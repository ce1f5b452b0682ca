//! The SQLite file, in COLMAP's old layout or in whichever a newer COLMAP has migrated it to.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use bytemuck::{bytes_of, cast_slice};
use rusqlite::{Connection, ErrorCode, OptionalExtension, Transaction, TransactionBehavior, params};

use super::cameras::Camera;
use super::extract::Photo;
use super::folder::Name;
use super::verify::TwoView;
use crate::{Error, Features, Result};

/// A pair's id is this times the smaller image id, plus the larger.
const PAIR_BASE: i64 = 2_147_483_647;

/// A photo that the database holds.
pub(super) struct Entry {
    pub id: u32,
    pub name: Name,
    pub file_bytes: Option<u64>,
    /// Degrees north and east.
    pub gps: Option<[f64; 2]>,
}

pub(super) struct Database {
    connection: Connection,
    path: PathBuf,
    /// Whether COLMAP's table takes the descriptors.
    is_sift: bool,
    /// Dropped after the connection.
    _lock: Lock,
}

/// Keeps a second run out. It is a file beside the database, because SQLite's own locks do not bear another handle.
struct Lock(PathBuf, #[allow(dead_code, reason = "closing it releases the lock")] File);

impl Lock {
    fn take(database: &Path) -> Result<Self> {
        let mut path = database.canonicalize().unwrap_or_else(|_| database.into()).into_os_string();
        path.push("-lock");
        let file = File::create(&path).map_err(|error| Error::io(database, error))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                Err(Error::format(database, "another run is writing to it; wait for that to end"))
            }
            // Where the file system has no locks, SQLite's constraints still stop a second run at its first write.
            _ => Ok(Self(path.into(), file)),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.0);
    }
}

fn explain(path: &Path, error: rusqlite::Error) -> Error {
    let advice = "what was written is kept, and the same command resumes";
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            Error::format(path, "another program is writing to it; wait for that to end")
        }
        Some(ErrorCode::DiskFull) => Error::format(path, format!("the disk is full; {advice}")),
        Some(ErrorCode::SystemIoFailure) => Error::format(path, format!("{error}, as on a full disk; {advice}")),
        _ => Error::format(path, error),
    }
}

fn pair_id([first, second]: [u32; 2]) -> i64 {
    PAIR_BASE * i64::from(first) + i64::from(second)
}

fn has_column(connection: &Connection, table: &str, column: &str) -> rusqlite::Result<bool> {
    connection.prepare_cached("SELECT 1 FROM pragma_table_info(?1) WHERE name = ?2")?.exists([table, column])
}

impl Database {
    /// Opens or creates the file. One that was made with other `settings`, or by another program, is refused.
    pub fn open(path: &Path, settings: &[(String, String)]) -> Result<Self> {
        if path.is_dir() {
            return Err(Error::format(path, "this is a folder; name a file for the database"));
        }
        // An absolute path is never taken for a URI or for ":memory:".
        let (lock, absolute) = (Lock::take(path)?, std::path::absolute(path).map_err(|error| Error::io(path, error))?);
        let connection = Connection::open(absolute).map_err(|error| explain(path, error))?;
        let has = |name: &str, value: &str| settings.iter().any(|setting| setting.0 == name && setting.1 == value);
        let database = Self {
            connection,
            path: path.into(),
            is_sift: has("method", "sift") && has("detector.element", "u8"),
            _lock: lock,
        };
        if let Some(refusal) = database.query(|connection| objection(connection, settings))? {
            return Err(Error::format(path, refusal));
        }
        // In WAL mode a kill or a power cut loses at most the last transactions, and never the file.
        let pragmas = "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
            PRAGMA wal_autocheckpoint = 4096; PRAGMA temp_store = FILE";
        database.query(|connection| connection.execute_batch(pragmas))?;
        database.write(|transaction| {
            transaction.execute_batch(include_str!("schema.sql"))?;
            let mut insert = transaction.prepare("INSERT OR REPLACE INTO tiepoint_settings VALUES (?1, ?2)")?;
            settings.iter().try_for_each(|(name, value)| insert.execute([name, value]).map(drop))
        })?;
        Ok(database)
    }

    pub fn query<T>(&self, read: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        read(&self.connection).map_err(|error| explain(&self.path, error))
    }

    fn write(&self, write: impl FnOnce(&Transaction) -> rusqlite::Result<()>) -> Result<()> {
        self.query(|connection| {
            let transaction = Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
            write(&transaction)?;
            transaction.commit()
        })
    }

    /// The photos, in the order of their names.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        let sql = "SELECT image_id, CAST(name AS BLOB), file_bytes, latitude, longitude
            FROM images LEFT JOIN tiepoint_photos USING (image_id)";
        let entry = |row: &rusqlite::Row| {
            let gps = row.get::<_, Option<f64>>(3)?.zip(row.get(4)?).map(<[f64; 2]>::from);
            let file_bytes = row.get::<_, Option<i64>>(2)?.map(|bytes| bytes as u64);
            Ok(Entry { id: row.get(0)?, name: Name(row.get(1)?), file_bytes, gps })
        };
        let mut entries: Vec<Entry> =
            self.query(|connection| connection.prepare(sql)?.query_map([], entry)?.collect())?;
        entries.sort_by_cached_key(|entry| entry.name.sort_key());
        Ok(entries)
    }

    /// The size of the first camera, if there is one.
    pub fn first_size(&self) -> Result<Option<[usize; 2]>> {
        let size = |row: &rusqlite::Row| Ok([row.get::<_, u32>(0)? as usize, row.get::<_, u32>(1)? as usize]);
        self.query(|connection| {
            connection.query_row("SELECT width, height FROM cameras ORDER BY camera_id", [], size).optional()
        })
    }

    pub fn add_photo(&self, name: &Name, photo: &Photo, camera: &Camera) -> Result<()> {
        self.write(|transaction| {
            let camera_id = find_or_add_camera(transaction, camera, photo.size)?;
            transaction.execute(
                "INSERT INTO images (name, camera_id) VALUES (CAST(?1 AS TEXT), ?2)",
                params![name.0, camera_id],
            )?;
            let (id, rows) = (transaction.last_insert_rowid(), photo.keypoints.len() as i64);
            transaction.execute(
                "INSERT INTO keypoints VALUES (?1, ?2, 6, ?3)",
                params![id, rows, cast_slice::<_, u8>(&photo.keypoints)],
            )?;
            let sql = match (self.is_sift, has_column(transaction, "descriptors", "type")?) {
                (true, true) => "INSERT INTO descriptors (image_id, rows, cols, data, type) VALUES (?1, ?2, ?3, ?4, 0)",
                (true, false) => "INSERT INTO descriptors VALUES (?1, ?2, ?3, ?4)",
                (false, _) => "INSERT INTO tiepoint_descriptors VALUES (?1, ?2, ?3, ?4)",
            };
            transaction.execute(sql, params![id, rows, photo.dimension as i64, photo.descriptors])?;
            let [north, east] = [0, 1].map(|axis| photo.gps.map(|gps| gps[axis]));
            transaction.execute(
                "INSERT INTO tiepoint_photos VALUES (?1, ?2, ?3, ?4)",
                params![id, photo.file_bytes as i64, north, east],
            )?;
            photo.gps.iter().try_for_each(|gps| add_position(transaction, id, camera_id, gps))?;
            add_frame(transaction, id, camera_id)
        })
    }

    pub fn features(&self, entry: &Entry) -> Result<Features> {
        let table = if self.is_sift { "descriptors" } else { "tiepoint_descriptors" };
        let sql = format!(
            "SELECT k.cols, k.data, d.cols, d.data FROM keypoints k JOIN {table} d USING (image_id) WHERE image_id = ?1"
        );
        let blob = |row: &rusqlite::Row, at: usize| {
            Ok::<_, rusqlite::Error>(row.get::<_, Option<Vec<u8>>>(at)?.unwrap_or_default())
        };
        let read =
            |row: &rusqlite::Row| Ok((row.get::<_, u32>(0)?, blob(row, 1)?, row.get::<_, u32>(2)?, blob(row, 3)?));
        let found = self.query(|connection| connection.prepare_cached(&sql)?.query_row([entry.id], read).optional())?;
        let fault = |cause: &dyn std::fmt::Display| {
            Error::format(&self.path, format!("the features of {} are unusable: {cause}", entry.name))
        };
        let (columns, keypoints, dimension, descriptors) = found.ok_or_else(|| fault(&"they are missing"))?;
        let keypoints: Vec<f32> = bytemuck::pod_collect_to_vec(&keypoints);
        let positions = keypoints.chunks_exact(columns.max(2) as usize).map(|row| [row[0], row[1]]);
        super::task::features(positions, dimension as usize, descriptors).map_err(|error| fault(&error))
    }

    /// `ids` has the smaller first.
    pub fn has_pair(&self, ids: [u32; 2]) -> Result<bool> {
        self.query(|connection| {
            connection.prepare_cached("SELECT 1 FROM two_view_geometries WHERE pair_id = ?1")?.exists([pair_id(ids)])
        })
    }

    pub fn add_pairs(&self, ids: &[[u32; 2]], views: &[TwoView]) -> Result<()> {
        self.write(|transaction| {
            let mut matches = transaction.prepare_cached("INSERT OR REPLACE INTO matches VALUES (?1, ?2, 2, ?3)")?;
            let mut geometries = transaction.prepare_cached(
                "INSERT INTO two_view_geometries (pair_id, rows, cols, data, config, F, H) VALUES (?1, ?2, 2, ?3, ?4, ?5, ?6)",
            )?;
            for (&ids, view) in ids.iter().zip(views) {
                matches.execute(params![pair_id(ids), view.matches.len() as i64, cast_slice::<_, u8>(&view.matches)])?;
                let [fundamental, homography] = [&view.fundamental, &view.homography].map(|matrix| matrix.as_ref().map(bytes_of));
                let (count, inliers) = (view.inliers.len() as i64, cast_slice::<_, u8>(&view.inliers));
                geometries.execute(params![pair_id(ids), count, inliers, view.configuration(), fundamental, homography])?;
            }
            Ok(())
        })
    }

    /// Calls `visit` with the ids and the inlier count of every pair.
    pub fn each_pair(&self, mut visit: impl FnMut([u32; 2], u32)) -> Result<()> {
        self.query(|connection| {
            let mut statement = connection.prepare("SELECT pair_id, rows FROM two_view_geometries")?;
            let mut rows = statement.query_map([], |row| Ok((row.get::<_, i64>(0)?, row.get(1)?)))?;
            rows.try_for_each(|row| {
                row.map(|(id, inliers)| visit([(id / PAIR_BASE) as u32, (id % PAIR_BASE) as u32], inliers))
            })
        })
    }
}

/// Why this run must not write to the database, if there is a reason.
fn objection(connection: &Connection, settings: &[(String, String)]) -> rusqlite::Result<Option<String>> {
    let is_filled = |table: &str| connection.prepare(&format!("SELECT 1 FROM {table}"))?.exists([]);
    if !has_column(connection, "images", "camera_id")? {
        return Ok(is_filled("sqlite_master")?.then(|| "this is not a COLMAP database".into()));
    }
    if !is_filled("images")? {
        return Ok(None);
    }
    if !has_column(connection, "tiepoint_settings", "value")? {
        return Ok(Some("it holds images that tiepoint did not add; name a new database".into()));
    }
    let mut lookup = connection.prepare("SELECT value FROM tiepoint_settings WHERE name = ?1")?;
    for (name, value) in settings {
        // An option that is newer than the database has no stored value.
        if let Some(stored) =
            lookup.query_row([name], |row| row.get::<_, String>(0)).optional()?.filter(|stored| stored != value)
        {
            let name = name.trim_start_matches("detector.");
            return Ok(Some(format!(
                "it was made with the setting {name} {stored}, not {value}; use the same settings or a new database"
            )));
        }
    }
    Ok(None)
}

fn find_or_add_camera(
    transaction: &Transaction,
    camera: &Camera,
    [width, height]: [usize; 2],
) -> rusqlite::Result<i64> {
    let sql = "SELECT camera_id FROM tiepoint_cameras JOIN cameras USING (camera_id) WHERE key = ?1";
    if let Some(id) = transaction.query_row(sql, [&camera.key], |row| row.get(0)).optional()? {
        return Ok(id);
    }
    let values =
        params![camera.model, width as i64, height as i64, cast_slice::<_, u8>(&camera.params), camera.has_focal_prior];
    transaction.execute("INSERT INTO cameras VALUES (NULL, ?1, ?2, ?3, ?4, ?5)", values)?;
    let id = transaction.last_insert_rowid();
    transaction.execute("INSERT OR REPLACE INTO tiepoint_cameras VALUES (?1, ?2)", params![camera.key, id])?;
    Ok(id)
}

/// Coordinate system 0 is WGS84, and what is unknown is NaN.
fn add_position(transaction: &Transaction, image: i64, camera: i64, gps: &[f64; 3]) -> rusqlite::Result<()> {
    let (position, unknown) = (bytes_of(gps), bytes_of(&[f64::NAN; 9]));
    if has_column(transaction, "images", "prior_tx")? {
        let sql = "UPDATE images SET prior_tx = ?2, prior_ty = ?3, prior_tz = ?4 WHERE image_id = ?1";
        transaction.execute(sql, params![image, gps[0], gps[1], gps[2]])?;
    }
    if has_column(transaction, "pose_priors", "corr_data_id")? {
        let sql = "INSERT INTO pose_priors
            (corr_data_id, corr_sensor_id, corr_sensor_type, position, position_covariance, gravity, coordinate_system)
            VALUES (?1, ?2, 0, ?3, ?4, ?5, 0)";
        return transaction.execute(sql, params![image, camera, position, unknown, &unknown[..24]]).map(drop);
    }
    transaction.execute("INSERT INTO pose_priors VALUES (?1, ?2, 0, ?3)", params![image, position, unknown]).map(drop)
}

/// Once COLMAP has given the images frames, it cannot load one without. Each camera has a rig of its own.
fn add_frame(transaction: &Transaction, image: i64, camera: i64) -> rusqlite::Result<()> {
    if !has_column(transaction, "frames", "rig_id")? || !transaction.prepare("SELECT 1 FROM frames")?.exists([])? {
        return Ok(());
    }
    let rig = "SELECT rig_id FROM rigs WHERE ref_sensor_id = ?1 AND ref_sensor_type = 0
        UNION ALL SELECT rig_id FROM rig_sensors WHERE sensor_id = ?1 AND sensor_type = 0";
    if !transaction.prepare(rig)?.exists([camera])? {
        transaction.execute("INSERT INTO rigs (ref_sensor_id, ref_sensor_type) VALUES (?1, 0)", [camera])?;
    }
    transaction.execute(&format!("INSERT INTO frames (rig_id) {rig} LIMIT 1"), [camera])?;
    let sql = "INSERT INTO frame_data (frame_id, data_id, sensor_id, sensor_type) VALUES (?1, ?2, ?3, 0)";
    transaction.execute(sql, [transaction.last_insert_rowid(), image, camera]).map(drop)
}
