use super::*;
use crate::testing::gpu_engines;
use crate::{Engine, Error};

fn session(engine: &Engine) -> Session {
    engine.session(&engine.gpu().unwrap().unwrap()).unwrap()
}

#[test]
fn device_names_round_trip_and_others_are_refused() {
    for device in [Device::Auto, Device::Cpu, Device::Cuda(3), Device::Wgpu(0)] {
        assert_eq!(device.to_string().parse::<Device>().unwrap(), device);
    }
    assert_eq!("cuda".parse::<Device>().unwrap(), Device::Cuda(0));
    for text in ["", "gpu", "cpu:0", "cuda:", "cuda:-1", "wgpu:x"] {
        assert!(text.parse::<Device>().unwrap_err().to_string().starts_with("device must be"));
    }
}

#[test]
fn an_absent_device_is_an_error_and_auto_takes_no_software_adapter() {
    for device in [Device::Cuda(99), Device::Wgpu(99)] {
        assert!(Engine::new(device).unwrap_err().to_string().starts_with(&format!("cannot use {device}: ")));
    }
    assert!(!Engine::new(Device::Auto).unwrap().device().software);
}

#[test]
fn bytes_survive_upload_copy_and_download_at_any_length() {
    for engine in gpu_engines() {
        for len in [0, 1, 7, 4096, (17 << 20) + 3] {
            let bytes: Vec<u8> = (0..len).map(|index| (index % 251) as u8).collect();
            let mut session = session(engine);
            let (from, to) = (session.upload(&bytes).unwrap(), session.allocate::<u8>(len).unwrap());
            let mut commands = Commands::default();
            commands.copy::<u8>(&from, 0, &to, 0, len);
            commands.clear(&from);
            session.run(&commands).unwrap();
            assert!(session.read::<u8>(&to, 0..len).unwrap() == bytes, "{engine:?}, {len} bytes");
            assert!(session.read::<u8>(&from, 0..len).unwrap().iter().all(|&byte| byte == 0));
        }
    }
}

#[test]
fn the_engine_is_usable_after_running_out_of_memory_and_after_losing_the_device() {
    for shared in gpu_engines() {
        let engine = Engine::new(shared.device().device).unwrap();
        assert!(matches!(session(&engine).allocate::<u8>(1 << 46), Err(Error::OutOfMemory(_))));
        let round_trip = |session: &mut Session| {
            let buffer = session.upload(&[1u32, 2, 3])?;
            session.read::<u32>(&buffer, 1..3)
        };
        let mut doomed = session(&engine);
        assert_eq!(round_trip(&mut doomed).unwrap(), [2, 3]);
        doomed.gpu().driver.lose();
        assert!(round_trip(&mut doomed).is_err() || matches!(engine.device().device, Device::Cuda(_)));
        assert!(doomed.gpu().is_lost());
        drop(doomed);
        assert_eq!(round_trip(&mut session(&engine)).unwrap(), [2, 3]);
    }
}
