//! Fits a PNG or a JPEG to an input.

use crate::error::{Context, Result, bail, ensure};
use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder, ImageReader, RgbImage};
use merlin_buffer::{DType, Scalar, Tensor, TensorType};
use merlin_import::ImageAxes;
use std::io::Cursor;

/// The most pixels of an image, before or after it is fitted.
const MOST_PIXELS: u64 = 1 << 26;

/// How an image's values, from 0 to 1, become a float input's. Each list has one number, or one for each channel.
#[derive(Clone, Debug, Default)]
pub struct Normalisation {
    /// Subtracted first; 0 if there is none.
    pub mean: Vec<f32>,
    /// Divided by afterwards; 1 if there is none.
    pub deviation: Vec<f32>,
}

/// `u8[rows, columns, 3]`, upright as a viewer shows it.
pub(crate) fn decode(file: &[u8]) -> Result<Tensor> {
    let mut decoder = ImageReader::new(Cursor::new(file)).with_guessed_format()?.into_decoder()?;
    let ((width, height), orientation) = (decoder.dimensions(), decoder.orientation()?);
    ensure!(
        (1..=MOST_PIXELS).contains(&(u64::from(width) * u64::from(height))),
        "an image may have up to {MOST_PIXELS} pixels"
    );
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    let ty = TensorType::new([image.height() as usize, image.width() as usize, 3], DType::U8);
    Ok(Tensor::from_bytes(ty, image.into_rgb8().into_raw()).expect("each pixel has three bytes"))
}

/// The input's value, and what was done in words.
pub(crate) fn fit(pixels: &Tensor, normalisation: &Normalisation, ty: &TensorType) -> Result<(Tensor, String)> {
    let axes = ImageAxes::of(&Vec::from_iter(ty.shape.iter().copied().map(Some)));
    let axes = axes.context("that is no image, with rows, columns and 1 or 3 channels; give an array")?;
    let ([rows, columns], channels) =
        ([axes.rows, axes.columns].map(|axis| ty.shape[axis]), axes.channels.map_or(1, |axis| ty.shape[axis]));
    ensure!(rows * columns * channels == ty.elements(), "it takes several images at once; give an array");
    ensure!((rows * columns) as u64 <= MOST_PIXELS, "an image may have up to {MOST_PIXELS} pixels");
    let &[height, width, 3] = pixels.shape() else { bail!("{} is no image", pixels.ty()) };
    let mut image = DynamicImage::from(
        RgbImage::from_raw(width as u32, height as u32, pixels.bytes().to_vec()).context("it is no image")?,
    );
    let mut steps = Vec::new();
    let kept = [(rows * width / columns).clamp(1, height), (columns * height / rows).clamp(1, width)];
    if kept != [height, width] {
        let [top, left] = [(height - kept[0]) / 2, (width - kept[1]) / 2].map(|margin| margin as u32);
        image = image.crop_imm(left, top, kept[1] as u32, kept[0] as u32);
        steps.push(format!("cropped to its middle {}x{}", kept[1], kept[0]));
    }
    if kept != [rows, columns] {
        image = image.resize_exact(columns as u32, rows as u32, FilterType::Triangle);
        steps.push(format!("resized to {columns}x{rows}"));
    }
    let bytes = if channels == 1 { image.into_luma8().into_raw() } else { image.into_rgb8().into_raw() };
    let layout = if channels == 1 {
        "grey"
    } else if axes.channels > Some(axes.rows) {
        "RGB, channels last"
    } else {
        "RGB, channels first"
    };

    let Normalisation { mean, deviation } = normalisation;
    let is_plain = mean.is_empty() && deviation.is_empty();
    ensure!(
        [mean, deviation].iter().all(|list| list.len() <= 1 || list.len() == channels),
        "give «mean» and «std» one number, or {channels}"
    );
    let [mean, deviation] =
        [(mean, 0.0), (deviation, 1.0)].map(|(list, usual)| if list.is_empty() { vec![usual] } else { list.clone() });
    let range = match ty.dtype {
        dtype if dtype.is_float() && is_plain => "from 0 to 1".into(),
        dtype if dtype.is_float() => format!("from 0 to 1, less {mean:?} and over {deviation:?}"),
        _ if !is_plain => bail!("«mean» and «std» are only for an input of floats"),
        DType::I8 => "from -128 to 127".into(),
        DType::I1 => bail!("an image has no truth values; give an array"),
        _ => "from 0 to 255".into(),
    };
    let strides = ty.strides();
    let values = Tensor::from_fn(ty.clone(), |index| {
        let along = |axis: usize| index / strides[axis] % ty.shape[axis];
        let channel = axes.channels.map_or(0, along);
        let byte = bytes[(along(axes.rows) * columns + along(axes.columns)) * channels + channel];
        match ty.dtype {
            DType::I8 => Scalar::Int(i64::from(byte) - 128),
            dtype if dtype.is_float() => {
                let centred = f32::from(byte) / 255.0 - mean[channel % mean.len()];
                Scalar::Float((centred / deviation[channel % deviation.len()]).into())
            }
            _ => Scalar::Int(byte.into()),
        }
    });
    steps.extend([layout.into(), range]);
    Ok((values, format!("an image of {width}x{height}, {}", steps.join(", "))))
}
