//! The functions of one float that every tier calls, where the others in [`super::elementary`] are inlined.

macro_rules! of_float {
    ($($name:ident $function:expr,)*) => {
        /// A function of one float with the C calling convention.
        #[derive(Clone, Copy, PartialEq, Eq, Debug)]
        pub enum OfFloat { $($name),* }

        impl OfFloat {
            #[inline(always)]
            pub fn function(self) -> extern "C" fn(f64) -> f64 {
                match self {
                    $(OfFloat::$name => {
                        extern "C" fn call(x: f64) -> f64 {
                            let function = $function;
                            function(x)
                        }
                        call
                    })*
                }
            }
        }
    };
}

of_float! {
    Acos f64::acos,
    Asin f64::asin,
    Tan f64::tan,
    Cosh f64::cosh,
    Sinh f64::sinh,
    Tanh f64::tanh,
    Log10 f64::log10,
    Degrees |radians: f64| radians * (180.0 / std::f64::consts::PI),
    Radians |degrees: f64| degrees * (std::f64::consts::PI / 180.0),
}
